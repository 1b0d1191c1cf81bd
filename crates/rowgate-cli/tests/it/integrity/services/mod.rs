//! Pipelines and the store. The tests of streams and of the server are in `streams` and `serve`.

mod pipelines;
