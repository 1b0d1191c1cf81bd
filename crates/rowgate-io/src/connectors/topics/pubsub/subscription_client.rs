//! The REST calls of a subscription, shared by the reader, the pull thread and the renewal thread.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use rowgate_core::lock_mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    leases::{AckFailure, Leases},
    requests::{MAX_MESSAGES_PER_REQUEST, send_concurrently},
};
use crate::{
    connectors::{
        google::{GoogleClient, parse_response},
        http::HttpResponse,
    },
    error::Result,
    location::Topic,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullResponse {
    #[serde(default)]
    received_messages: Vec<ReceivedMessage>,
}

/// One delivery of a message. Each delivery has a different `ack_id`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceivedMessage {
    ack_id: String,
    pub message: Message,
}

impl ReceivedMessage {
    /// Returns the message ID, or the ack ID if the response has no message ID.
    pub fn message_id(&self) -> &str {
        if self.message.message_id.is_empty() { &self.ack_id } else { &self.message.message_id }
    }
}

/// The API's `PubsubMessage`. An absent field is empty.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Message {
    /// The payload, in base64.
    pub data: String,
    pub attributes: BTreeMap<String, String>,
    pub message_id: String,
    pub ordering_key: String,
    /// An RFC 3339 timestamp.
    pub publish_time: String,
}

/// The behaviour of a pull request when no message is available.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PullMode {
    ReturnImmediately,
    LongPoll,
}

/// A request that takes a list of ack IDs.
#[derive(Clone, Copy)]
enum AckRequest {
    Acknowledge,
    /// Sets the remaining lease time. Zero makes the messages available for redelivery.
    ModifyDeadline {
        seconds: u64,
    },
}

pub struct SubscriptionClient {
    client: GoogleClient,
    path: String,
    leases: Mutex<Leases>,
    is_closed: AtomicBool,
    is_connected: AtomicBool,
}

impl SubscriptionClient {
    pub fn new(subscription: &Topic) -> Result<Self> {
        let Topic { authority: project, name, .. } = subscription;
        Ok(Self {
            client: GoogleClient::for_service("pubsub")?,
            path: format!("v1/projects/{project}/subscriptions/{name}"),
            leases: Mutex::default(),
            is_closed: AtomicBool::new(false),
            is_connected: AtomicBool::new(true),
        })
    }

    pub fn lock_leases(&self) -> MutexGuard<'_, Leases> {
        lock_mutex(&self.leases)
    }

    /// Signals the background threads to exit.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.load(Ordering::Relaxed)
    }

    /// Returns false while a pull request is being retried.
    pub fn is_connected(&self) -> bool {
        self.is_connected.load(Ordering::Relaxed)
    }

    /// Pulls messages and records their leases. Redeliveries of leased messages are dropped.
    pub fn pull_messages(&self, mode: PullMode) -> Result<Vec<ReceivedMessage>> {
        let path = format!("{}:pull", self.path);
        let has_attempted = Cell::new(false);
        let response = self.client.send(|client| {
            let is_retry = has_attempted.replace(true);
            self.is_connected.store(!is_retry, Ordering::Relaxed);
            // A retry does not long-poll, so that a recovery is detected without delay.
            let body = json!({
                "maxMessages": MAX_MESSAGES_PER_REQUEST,
                "returnImmediately": mode == PullMode::ReturnImmediately || is_retry,
            });
            self.client.build_request(client, &path, Some(&body))
        })?;
        let mut messages = parse_response::<PullResponse>(&response)?.received_messages;
        self.is_connected.store(true, Ordering::Relaxed);

        let now = Instant::now();
        let mut leases = self.lock_leases();
        messages
            .retain(|received| leases.insert_message(received.message_id(), &received.ack_id, now));
        Ok(messages)
    }

    /// Returns whether the subscription has message ordering, or the role cannot read that setting.
    ///
    /// `roles/pubsub.subscriber` does not include the `pubsub.subscriptions.get` permission.
    pub fn may_be_ordered(&self) -> Result<bool> {
        let response = self.client.send_json(&self.path, None)?;
        if response.status == 403 {
            return Ok(true);
        }
        Ok(parse_response::<Value>(&response)?["enableMessageOrdering"] == true)
    }

    /// Acknowledges `ack_ids`. Returns whether every delivered message is acknowledged.
    pub fn acknowledge_messages(&self, ack_ids: &[Arc<str>]) -> Result<bool> {
        let failures = self.send_ack_ids(AckRequest::Acknowledge, ack_ids)?;
        if failures.is_empty() {
            tracing::debug!(message_count = ack_ids.len(), "acknowledged Pub/Sub messages");
        } else {
            tracing::warn!(failure_count = failures.len(), "Pub/Sub rejected acknowledgements");
        }

        let sent_ack_ids: HashSet<&str> = ack_ids.iter().map(|ack_id| &**ack_id).collect();
        let get_outcome = |ack_id: &str| match failures.get(ack_id) {
            Some(failure) => Some(Err(*failure)),
            None => sent_ack_ids.contains(ack_id).then_some(Ok(())),
        };
        Ok(self.lock_leases().apply_acknowledgements(get_outcome, Instant::now()))
    }

    /// Extends the leases that are due for renewal.
    pub fn renew_leases(&self) {
        let renewals = self.lock_leases().take_due_renewals(Instant::now());
        for (seconds, ack_ids) in renewals {
            // An expired lease only causes a redelivery, which `pull_messages` drops.
            if let Err(error) = self.send_ack_ids(AckRequest::ModifyDeadline { seconds }, &ack_ids)
            {
                tracing::warn!(%error, lease_count = ack_ids.len(), "failed to renew Pub/Sub leases");
            }
        }
    }

    /// Makes every leased message available for redelivery, and returns their count.
    pub fn release_leases(&self) -> Result<usize> {
        let ack_ids = self.lock_leases().list_unexpired_ack_ids();
        self.send_ack_ids(AckRequest::ModifyDeadline { seconds: 0 }, &ack_ids)?;
        Ok(ack_ids.len())
    }

    /// Sends `request` for `ack_ids`, in concurrent groups. Returns the ack IDs that failed.
    fn send_ack_ids(
        &self,
        request: AckRequest,
        ack_ids: &[Arc<str>],
    ) -> Result<HashMap<Arc<str>, AckFailure>> {
        let path = match request {
            AckRequest::Acknowledge => format!("{}:acknowledge", self.path),
            AckRequest::ModifyDeadline { .. } => format!("{}:modifyAckDeadline", self.path),
        };

        let failures = Mutex::new(HashMap::new());
        send_concurrently(ack_ids.chunks(MAX_MESSAGES_PER_REQUEST).collect(), |group| {
            let mut body = json!({"ackIds": Vec::from_iter(group.iter().map(|ack_id| &**ack_id))});
            if let AckRequest::ModifyDeadline { seconds } = request {
                body["ackDeadlineSeconds"] = seconds.into();
            }
            let response = self.client.send_json(&path, Some(&body))?;
            let group_failures = parse_ack_failures(&response, group)?;
            lock_mutex(&failures).extend(group_failures);
            Ok(())
        })?;
        Ok(std::mem::take(&mut *lock_mutex(&failures)))
    }
}

/// Returns those of `ack_ids` that `response` reports as failed.
///
/// An exactly-once subscription responds with `INVALID_ARGUMENT`, lists the failed ack IDs in the
/// `metadata` of an `ErrorInfo`, and accepts the others. Without that list, all count as expired.
fn parse_ack_failures(
    response: &HttpResponse,
    ack_ids: &[Arc<str>],
) -> Result<Vec<(Arc<str>, AckFailure)>> {
    let body = response.parse_json_or_null();
    let error = &body["error"];
    if error["status"] != "INVALID_ARGUMENT" {
        parse_response::<Value>(response)?;
        return Ok(Vec::new());
    }

    let error_info = error["details"].as_array().and_then(|details| {
        details.iter().find(|detail| detail["reason"] == "EXACTLY_ONCE_ACKID_FAILURE")
    });
    let find_failure = |ack_id: &str| {
        let Some(error_info) = error_info else { return Some(AckFailure::Expired) };
        let is_transient = error_info["metadata"][ack_id].as_str()?.starts_with("TRANSIENT_");
        Some(if is_transient { AckFailure::Transient } else { AckFailure::Expired })
    };
    Ok(ack_ids.iter().filter_map(|ack_id| Some((ack_id.clone(), find_failure(ack_id)?))).collect())
}
