//! Tests of the library's jobs on local files.

mod across_records;
mod compat;
mod components;
mod contracts;
mod diff;
mod harness;
mod infer;
mod json;
mod outputs;
mod projection;
mod properties;
mod python;
mod rules;
mod schemas;
mod sheets;
mod sql;
mod tables;
mod values;
mod xml;
