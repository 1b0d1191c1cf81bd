//! Authentication.
//!
//! The API accepts the token only in the `Authorization` header, which a cross-site request cannot
//! set. The cookie authorizes only the static files, because a browser also sends it to every other
//! port of the same host.

use std::{fs::OpenOptions, io::Write, path::Path, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use rowgate::Error;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::error::ApiError;

const TOKEN_VARIABLE: &str = "ROWGATE_TOKEN";
const TOKEN_FILE_NAME: &str = "rowgate.token";
const MIN_TOKEN_LENGTH: usize = 16;
const DERIVED_TOKEN_BYTES: usize = 20;

/// The attributes of the token cookie. `SameSite=Lax` lets a link in an alert open a page. It does
/// not let another site load or change anything.
const COOKIE_ATTRIBUTES: &str = "HttpOnly; SameSite=Lax; Path=/; Max-Age=31536000";

/// Holds the server's token, and derives the narrower credentials from it.
pub struct Authenticator {
    token: String,
    token_digest: Vec<u8>,
}

impl Authenticator {
    /// Reads the token from `ROWGATE_TOKEN`, or else from the token file in `directory`, which is
    /// created if it does not exist.
    pub fn open(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(TOKEN_FILE_NAME);
        let token = match std::env::var(TOKEN_VARIABLE) {
            Ok(token) => token,
            Err(_) => read_or_create_token(&path).map_err(|source| Error::System {
                context: format!("cannot read or create the token file {}", path.display()),
                source,
            })?,
        };

        let token = token.trim();
        let is_url_safe =
            token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if token.len() < MIN_TOKEN_LENGTH || !is_url_safe {
            return Err(Error::InvalidUsage(format!(
                "the token in {TOKEN_VARIABLE} or {} requires {MIN_TOKEN_LENGTH} or more letters, \
                 digits, `-` or `_`",
                path.display()
            )));
        }
        Ok(Self { token: token.to_owned(), token_digest: compute_digest(token) })
    }

    /// Returns the token that authorizes every route.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Returns the token that authorizes only the webhook of `workflow`.
    pub fn derive_webhook_token(&self, workflow: &str) -> String {
        self.derive_token(&format!("webhook {workflow}"))
    }

    /// Returns a secret for one `purpose`, from which the server's token cannot be recovered.
    fn derive_token(&self, purpose: &str) -> String {
        let digest = compute_digest(&format!("{purpose}\0{}", self.token));
        digest[..DERIVED_TOKEN_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Returns the cookie as `name=value`. The name is derived from the token too, so that two
    /// servers on one host do not overwrite each other's cookie.
    fn format_cookie(&self) -> String {
        format!("rowgate-{}={}", &self.derive_token("name")[..8], self.derive_token("pages"))
    }

    fn is_authorized(&self, request: &Request) -> bool {
        let path = request.uri().path();
        let bearer_token = iter_header_values(request, header::AUTHORIZATION)
            .find_map(|value| value.strip_prefix("Bearer "));
        if path == "/health" || bearer_token.is_some_and(|token| self.is_server_token(token)) {
            return true;
        }

        let query = request.uri().query().unwrap_or_default();
        let query_token = query.split('&').find_map(|pair| pair.strip_prefix("token="));
        if let Some(encoded_name) =
            path.strip_prefix("/api/workflows/").and_then(|rest| rest.strip_suffix("/webhook"))
        {
            let workflow = percent_decode_str(encoded_name).decode_utf8_lossy();
            let expected = compute_digest(&self.derive_webhook_token(&workflow));
            return bearer_token
                .or(query_token)
                .is_some_and(|token| compute_digest(token) == expected);
        }

        let is_static_file = path == "/" || path.starts_with("/assets/");
        is_static_file
            && (query_token.is_some_and(|token| self.is_server_token(token))
                || self.has_valid_cookie(request))
    }

    fn is_server_token(&self, token: &str) -> bool {
        compute_digest(token) == self.token_digest
    }

    fn has_valid_cookie(&self, request: &Request) -> bool {
        let expected = compute_digest(&self.format_cookie());
        iter_header_values(request, header::COOKIE)
            .flat_map(|cookies| cookies.split("; "))
            .any(|cookie| compute_digest(cookie) == expected)
    }
}

/// Hashes `secret`. Secrets are compared by digest, so that timing reveals nothing about them.
fn compute_digest(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

fn iter_header_values(request: &Request, name: HeaderName) -> impl Iterator<Item = &str> {
    request.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

/// Reads the token at `path`, or writes a random one there that only its owner can read.
fn read_or_create_token(path: &Path) -> std::io::Result<String> {
    if path.exists() {
        return std::fs::read_to_string(path);
    }

    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);

    let token = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    writeln!(options.open(path)?, "{token}")?;
    Ok(token)
}

/// The middleware that rejects unauthorized requests, and sets the cookie and the security headers.
pub async fn authorize_request(
    State(authenticator): State<Arc<Authenticator>>,
    request: Request,
    next: Next,
) -> Response {
    let is_index_page = request.uri().path() == "/";
    let mut response = if authenticator.is_authorized(&request) {
        next.run(request).await
    } else if is_index_page {
        let message = "Open the link that `rowgate serve` printed. It holds the token.\n";
        (StatusCode::UNAUTHORIZED, message).into_response()
    } else {
        let message = "send the server's token as `Authorization: Bearer TOKEN`";
        let error = ApiError::new(StatusCode::UNAUTHORIZED, message);
        ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
    };

    let is_signed_in = is_index_page && response.status().is_success();
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if is_signed_in
        && let Ok(cookie) =
            HeaderValue::try_from(format!("{}; {COOKIE_ATTRIBUTES}", authenticator.format_cookie()))
    {
        headers.append(header::SET_COOKIE, cookie);
    }
    response
}
