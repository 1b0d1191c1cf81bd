//! The description of a route, from which both the router and the OpenAPI document are built.

use std::sync::Arc;

use axum::{
    handler::Handler,
    http::Method,
    routing::{MethodRouter, on},
};

use crate::app::App;

/// One method on one path, with its handler and its documentation.
pub struct Route {
    pub method: Method,
    pub path: String,
    pub handler: MethodRouter<Arc<App>>,
    pub summary: String,
    pub query_parameters: &'static [QueryParameter],
    /// The name of the request body's schema in the OpenAPI document.
    pub request_schema: Option<&'static str>,
    /// The name of the response body's schema in the OpenAPI document.
    pub response_schema: &'static str,
}

impl Route {
    /// Creates a route at `path`, which is relative to `/api/`.
    pub fn new<T: 'static>(
        method: Method,
        path: &str,
        handler: impl Handler<T, Arc<App>>,
        response_schema: &'static str,
    ) -> Self {
        let filter = method.clone().try_into().expect("routes use standard HTTP methods");
        Self {
            method,
            path: format!("/api/{path}"),
            handler: on(filter, handler),
            summary: String::new(),
            query_parameters: &[],
            request_schema: None,
            response_schema,
        }
    }

    pub fn with_summary(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    pub fn with_body(self, schema: &'static str) -> Self {
        Self { request_schema: Some(schema), ..self }
    }

    pub fn with_query(self, query_parameters: &'static [QueryParameter]) -> Self {
        Self { query_parameters, ..self }
    }
}

/// The documentation of a query parameter.
pub struct QueryParameter {
    pub name: &'static str,
    pub json_type: &'static str,
    pub description: &'static str,
}

impl QueryParameter {
    pub const fn string(name: &'static str, description: &'static str) -> Self {
        Self { name, json_type: "string", description }
    }

    pub const fn integer(name: &'static str, description: &'static str) -> Self {
        Self { name, json_type: "integer", description }
    }

    pub const fn boolean(name: &'static str, description: &'static str) -> Self {
        Self { name, json_type: "boolean", description }
    }
}
