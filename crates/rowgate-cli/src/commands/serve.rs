//! `rowgate serve`.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use rowgate::{Error, MemoryLimit, recordable::Recordable};
use rowgate_server::Server;

use crate::{
    context::{Context, ExitStatus},
    options::{ContractArgs, ResourceArgs, parse_duration},
    terminal::print_warning,
};

#[derive(clap::Args)]
#[command(
    after_help = "The token lets its holder run code as you. It is saved in the directory of the store, or set in $ROWGATE_TOKEN."
)]
pub struct Args {
    /// The port to listen on; 0 selects a free one
    #[arg(long, default_value_t = 7460)]
    port: u16,
    /// The address to listen on; beyond loopback, put a proxy with TLS in front
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The maximum size of an uploaded file
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    max_upload: MemoryLimit,
    /// Close a connection whose client is idle or stalls for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_client_timeout)]
    client_timeout: Duration,
    #[command(flatten)]
    contract_args: ContractArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

fn parse_client_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text)?;
    if timeout > Duration::from_hours(24) {
        return Err("the maximum is 24h".to_owned());
    }
    Ok(timeout)
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    let server = Server {
        address: (args.host, args.port).into(),
        store: context.store_location.clone(),
        loader: args.contract_args.build_loader(&context.variables),
        resources: args.resources.into(),
        max_upload_bytes: args.max_upload.0 as u64,
        client_timeout: args.client_timeout,
    };
    let printer = context.printer;
    let print_url = |url: &str| {
        printer
            .print_result(&serde_json::json!({"link": url}), || format!("Rowgate is at {url}\n"));
    };
    server.run(print_url, |error| print_warning(&error.summary()))?;
    Ok(ExitStatus::Passed)
}
