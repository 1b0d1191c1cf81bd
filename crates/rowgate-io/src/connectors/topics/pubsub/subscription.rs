//! Consumes a Pub/Sub subscription, and renews each message's lease until it is acknowledged.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

use base64::prelude::*;
use jiff::Timestamp;
use rowgate_core::batch::Envelope;

use super::subscription_client::{Message, PullMode, ReceivedMessage, SubscriptionClient};
use crate::{
    connectors::topics::broker::{Lag, MessageHandler, PollStatus, Subscription, TopicReadOptions},
    error::{Error, Result},
    location::Topic,
};

/// The interval at which the renewal thread checks for leases that are due.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// The idle time after which `until_end` stops, since a subscription has no end offset.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// The timeout for the outstanding pull request on drop.
const FINAL_PULL_TIMEOUT: Duration = Duration::from_secs(2);

type PullResult = Result<Vec<ReceivedMessage>>;

pub struct PubSubSubscription {
    client: Arc<SubscriptionClient>,
    pull_results: Receiver<PullResult>,
    /// The undelivered messages of the latest pull.
    pending_messages: std::vec::IntoIter<ReceivedMessage>,
    /// Caches [`SubscriptionClient::may_be_ordered`], which is called at the first ordering key.
    may_be_ordered: Option<bool>,
    has_unacknowledged_ordering_key: bool,
    until_end: bool,
    /// The time at which a message was last delivered or acknowledged.
    last_activity: Instant,
    /// The time from the publication of the latest message to its delivery.
    last_message_age: Duration,
}

impl PubSubSubscription {
    /// Verifies that `subscription` exists, and starts the pull and renewal threads.
    pub fn open(subscription: &Topic, options: TopicReadOptions) -> Result<Self> {
        let client = Arc::new(SubscriptionClient::new(subscription)?);
        let first_messages = client.pull_messages(PullMode::ReturnImmediately)?;

        let (sender, pull_results) = sync_channel(1);
        let pull_client = client.clone();
        thread::spawn(move || run_pull_loop(&pull_client, &sender));
        let renewal_client = client.clone();
        thread::spawn(move || run_renewal_loop(&renewal_client));

        Ok(Self {
            client,
            pull_results,
            pending_messages: first_messages.into_iter(),
            may_be_ordered: None,
            has_unacknowledged_ordering_key: false,
            until_end: options.until_end,
            last_activity: Instant::now(),
            last_message_age: Duration::ZERO,
        })
    }

    /// Refills `pending_messages` if it is empty. Blocks for up to `timeout`.
    fn receive_messages(&mut self, timeout: Duration) -> Result<()> {
        if !self.pending_messages.as_slice().is_empty() {
            return Ok(());
        }
        match self.pull_results.recv_timeout(timeout) {
            Ok(result) => self.pending_messages = result?.into_iter(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::internal("the Pub/Sub pull thread panicked"));
            }
        }
        Ok(())
    }

    /// Passes pending messages to `on_message` until it breaks.
    fn deliver_messages(&mut self, on_message: &mut MessageHandler<'_>) -> Result<()> {
        let mut leases = self.client.lock_leases();
        for received in self.pending_messages.by_ref() {
            leases.mark_delivered(received.message_id());
            let (value, envelope) = decode_message(received.message)?;
            self.has_unacknowledged_ordering_key |= envelope.key.is_some();
            if on_message(&value, envelope).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.last_activity.elapsed() >= IDLE_TIMEOUT
    }
}

impl Subscription for PubSubSubscription {
    fn poll(
        &mut self,
        timeout: Duration,
        on_message: &mut MessageHandler<'_>,
    ) -> Result<PollStatus> {
        self.receive_messages(timeout)?;
        let Some(first) = self.pending_messages.as_slice().first() else {
            // An outage does not count as idle time.
            if !self.is_connected() {
                self.last_activity = Instant::now();
            }
            let has_ended = self.until_end && self.is_idle() && !self.is_blocked_until_commit();
            return Ok(if has_ended { PollStatus::Ended } else { PollStatus::Open });
        };

        self.last_message_age = compute_message_age(&first.message).unwrap_or_default();
        self.deliver_messages(on_message)?;
        if self.until_end && self.has_unacknowledged_ordering_key && self.may_be_ordered.is_none() {
            self.may_be_ordered = Some(self.client.may_be_ordered()?);
        }
        self.last_activity = Instant::now();
        Ok(PollStatus::Open)
    }

    fn commit(&mut self) -> Result<bool> {
        let ack_ids = self.client.lock_leases().list_delivered_ack_ids();
        let is_complete = self.client.acknowledge_messages(&ack_ids)?;

        // An acknowledgement can release withheld messages, so it restarts the idle timeout.
        if !ack_ids.is_empty() || self.is_blocked_until_commit() {
            self.last_activity = Instant::now();
        }
        if is_complete {
            self.has_unacknowledged_ordering_key = false;
        }
        Ok(is_complete)
    }

    fn is_commit_requested(&self) -> bool {
        self.is_blocked_until_commit() && self.is_idle()
    }

    fn is_blocked_until_commit(&self) -> bool {
        // An ordered subscription allows one outstanding batch for each ordering key.
        self.has_unacknowledged_ordering_key && self.may_be_ordered == Some(true)
    }

    fn uncommitted_bytes(&self) -> usize {
        self.client.lock_leases().byte_count()
    }

    fn lag(&self) -> Option<Lag> {
        Some(Lag::Time(if self.is_idle() { Duration::ZERO } else { self.last_message_age }))
    }

    fn is_connected(&self) -> bool {
        self.client.is_connected()
    }
}

impl Drop for PubSubSubscription {
    /// Releases the unacknowledged messages, so that the next run does not wait for their leases.
    fn drop(&mut self) {
        self.client.close();
        if self.is_connected() && self.client.release_leases().is_ok_and(|count| count > 0) {
            // The outstanding pull request may receive the messages that were just released.
            while self.pull_results.recv_timeout(FINAL_PULL_TIMEOUT).is_ok() {}
            _ = self.client.release_leases();
        }
    }
}

fn run_pull_loop(client: &SubscriptionClient, sender: &SyncSender<PullResult>) {
    while client.is_open() {
        let result = client.pull_messages(PullMode::LongPoll);
        // Sending an empty result could block, and so delay a pull that replaces an expired ack ID.
        if result.as_ref().is_ok_and(Vec::is_empty) {
            continue;
        }
        if sender.send(result).is_err() {
            return;
        }
    }
}

fn run_renewal_loop(client: &SubscriptionClient) {
    while client.is_open() {
        client.renew_leases();
        thread::sleep(RENEWAL_INTERVAL);
    }
}

/// Returns `None` if the publish time is invalid or in the future.
fn compute_message_age(message: &Message) -> Option<Duration> {
    let published_at: Timestamp = message.publish_time.parse().ok()?;
    Timestamp::now().duration_since(published_at).try_into().ok()
}

/// Splits `message` into its decoded payload and its metadata.
fn decode_message(message: Message) -> Result<(Vec<u8>, Envelope)> {
    let Message { data, attributes, message_id, ordering_key, .. } = message;
    let value = BASE64_STANDARD.decode(data).map_err(|error| {
        Error::service(format!("the `data` of message {message_id} is not valid base64: {error}"))
    })?;

    let envelope = Envelope {
        key: (!ordering_key.is_empty()).then(|| ordering_key.into_bytes().into()),
        headers: attributes
            .into_iter()
            .map(|(name, value)| (name.into(), Some(value.into_bytes().into())))
            .collect(),
        partition_offset: None,
        id: Some(message_id.into()),
    };
    Ok((value, envelope))
}
