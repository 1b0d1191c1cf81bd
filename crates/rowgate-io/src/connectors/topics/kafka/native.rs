//! Bindings to librdkafka's batch consume and produce functions, which `rdkafka` does not wrap.
//!
//! The wrapped functions read the clock, look up the topic and allocate for every message.

use std::{
    collections::VecDeque,
    ffi::{CStr, CString, c_void},
    ptr::{self, NonNull},
    time::Duration,
};

use rdkafka::{
    ClientContext, bindings as ffi,
    client::Client,
    error::{KafkaError, RDKafkaErrorCode},
    types::RDKafkaRespErr,
};
use rowgate_core::batch::MessageHeader;

/// The maximum batch size. It is small so that a batch is copied and freed while in the CPU cache.
const MAX_BATCH_MESSAGES: usize = 256;

/// `RD_KAFKA_PARTITION_UA`, which lets the partitioner choose the partition.
const UNASSIGNED_PARTITION: i32 = -1;

const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

/// Returns the `length` bytes at `pointer`, or `None` if `pointer` is null.
///
/// # Safety
///
/// `pointer` must be null, or point to `length` bytes that outlive `'a`.
unsafe fn slice_from_nullable<'a>(pointer: *const c_void, length: usize) -> Option<&'a [u8]> {
    if pointer.is_null() {
        return None;
    }
    // SAFETY: the caller guarantees that a non-null `pointer` is valid for `length` bytes.
    Some(unsafe { std::slice::from_raw_parts(pointer.cast(), length) })
}

/// A queue that receives only fetched messages.
///
/// A batch consume on the consumer's main queue would also consume its rebalance events.
pub struct FetchQueue {
    queue: NonNull<ffi::rd_kafka_queue_t>,
    topic_name: CString,
}

// SAFETY: librdkafka queues are internally synchronized.
unsafe impl Send for FetchQueue {}
// SAFETY: librdkafka queues are internally synchronized. Only the batch consume must not run
// concurrently, and it requires a mutable borrow of the subscription's single `MessageBuffer`.
unsafe impl Sync for FetchQueue {}

impl FetchQueue {
    /// Creates an empty queue for the partitions of `topic_name`.
    ///
    /// # Safety
    ///
    /// The queue, and every [`MessageBuffer`] that it fills, must be dropped before `client`.
    pub unsafe fn new<C: ClientContext>(client: &Client<C>, topic_name: CString) -> Self {
        // SAFETY: `client` is a valid handle for the duration of the call.
        let queue = unsafe { ffi::rd_kafka_queue_new(client.native_ptr()) };
        let queue = NonNull::new(queue).expect("librdkafka aborts if an allocation fails");
        Self { queue, topic_name }
    }

    /// Forwards the messages of `partition` to this queue.
    ///
    /// Call this before every assignment, because librdkafka resets forwarding when a fetcher stops.
    pub fn forward_partition<C: ClientContext>(&self, client: &Client<C>, partition: i32) {
        // SAFETY: `client` and `self.queue` are valid, and this function owns the reference that
        // `rd_kafka_queue_get_partition` returns.
        unsafe {
            let partition_queue = ffi::rd_kafka_queue_get_partition(
                client.native_ptr(),
                self.topic_name.as_ptr(),
                partition,
            );
            if !partition_queue.is_null() {
                ffi::rd_kafka_queue_forward(partition_queue, self.queue.as_ptr());
                ffi::rd_kafka_queue_destroy(partition_queue);
            }
        }
    }

    /// Refills `buffer` if it is empty. Blocks for up to `timeout` until one message is available.
    #[inline]
    pub fn fill_buffer(&self, buffer: &mut MessageBuffer, timeout: Duration) {
        // A batch consume with a timeout blocks until the batch is full, so block for one message only.
        if buffer.0.is_empty() {
            self.consume_batch::<MAX_BATCH_MESSAGES>(buffer, Duration::ZERO);
        }
        if buffer.0.is_empty() {
            self.consume_batch::<1>(buffer, timeout);
        }
    }

    /// Moves up to `N` messages to `buffer`.
    fn consume_batch<const N: usize>(&self, buffer: &mut MessageBuffer, timeout: Duration) {
        let mut pointers = [ptr::null_mut(); N];
        let timeout_ms = timeout.as_millis() as i32;
        // SAFETY: `self.queue` is valid, and `pointers` has capacity for `N` messages.
        let message_count = unsafe {
            ffi::rd_kafka_consume_batch_queue(
                self.queue.as_ptr(),
                timeout_ms,
                pointers.as_mut_ptr(),
                N,
            )
        };

        let consumed = pointers[..message_count.max(0) as usize].iter().copied();
        buffer.0.extend(consumed.filter_map(NonNull::new).map(Message));
    }
}

impl Drop for FetchQueue {
    fn drop(&mut self) {
        // SAFETY: `self` owns the queue, and the caller of `new` guarantees that the client is alive.
        unsafe { ffi::rd_kafka_queue_destroy(self.queue.as_ptr()) }
    }
}

/// Messages that have been consumed from a [`FetchQueue`] and not yet delivered.
#[derive(Default)]
pub struct MessageBuffer(VecDeque<Message>);

impl MessageBuffer {
    #[inline]
    pub fn pop_front(&mut self) -> Option<Message> {
        self.0.pop_front()
    }

    pub fn discard_partition(&mut self, partition: i32) {
        self.0.retain(|message| message.as_raw().partition != partition);
    }
}

/// An owned `rd_kafka_message_t`, which is either a message or a fetch error.
pub struct Message(NonNull<ffi::rd_kafka_message_t>);

// SAFETY: a message has a single owner, and librdkafka allows any thread to destroy it.
unsafe impl Send for Message {}

impl Message {
    fn as_raw(&self) -> &ffi::rd_kafka_message_t {
        // SAFETY: the pointer is valid until `self` is dropped.
        unsafe { self.0.as_ref() }
    }

    /// Returns the fetch error, if this is one. [`Self::value`] is then the error's description.
    pub fn error(&self) -> Option<KafkaError> {
        match self.as_raw().err {
            NO_ERROR => None,
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__PARTITION_EOF => {
                Some(KafkaError::PartitionEOF(self.as_raw().partition))
            }
            code => Some(KafkaError::MessageConsumption(code.into())),
        }
    }

    pub fn partition_and_offset(&self) -> (i32, i64) {
        (self.as_raw().partition, self.as_raw().offset)
    }

    pub fn timestamp(&self) -> i64 {
        // SAFETY: the message is valid, and the timestamp type argument may be null.
        unsafe { ffi::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) }
    }

    /// Returns the payload, which is empty for a tombstone.
    pub fn value(&self) -> &[u8] {
        // SAFETY: the message owns the payload, and the slice borrows from `self`.
        unsafe { slice_from_nullable(self.as_raw().payload, self.as_raw().len) }.unwrap_or_default()
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns the key, and the slice borrows from `self`.
        unsafe { slice_from_nullable(self.as_raw().key, self.as_raw().key_len) }
    }

    /// Copies the headers, in order.
    pub fn headers(&self) -> Vec<MessageHeader> {
        let mut headers = Vec::new();
        let mut header_list = ptr::null_mut();
        let mut name = ptr::null();
        let mut value = ptr::null();
        let mut value_length = 0;

        // SAFETY: each output pointer is read only after the call that sets it has succeeded, and
        // points to memory that the message owns.
        unsafe {
            if ffi::rd_kafka_message_headers(self.0.as_ptr(), &mut header_list) != NO_ERROR {
                return headers;
            }
            loop {
                let code = ffi::rd_kafka_header_get_all(
                    header_list,
                    headers.len(),
                    &mut name,
                    &mut value,
                    &mut value_length,
                );
                if code != NO_ERROR {
                    return headers;
                }
                headers.push((
                    CStr::from_ptr(name).to_string_lossy().into(),
                    slice_from_nullable(value, value_length).map(Into::into),
                ));
            }
        }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: `self` owns the message, and the caller of `FetchQueue::new` guarantees that the
        // client is alive.
        unsafe { ffi::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// A message to produce. `rd_kafka_produce_batch` does not support headers.
pub struct HeaderlessMessage<'a> {
    pub value: &'a [u8],
    pub key: Option<&'a [u8]>,
    /// `None` lets the partitioner choose.
    pub partition: Option<i32>,
}

impl HeaderlessMessage<'_> {
    /// Returns the C representation, whose pointers borrow from `self`.
    fn to_raw(&self) -> ffi::rd_kafka_message_t {
        ffi::rd_kafka_message_t {
            err: NO_ERROR,
            rkt: ptr::null_mut(),
            partition: self.partition.unwrap_or(UNASSIGNED_PARTITION),
            payload: self.value.as_ptr().cast_mut().cast(),
            len: self.value.len(),
            key: self.key.map_or(ptr::null(), <[u8]>::as_ptr).cast_mut().cast(),
            key_len: self.key.map_or(0, <[u8]>::len),
            offset: 0,
            _private: ptr::null_mut(),
        }
    }
}

/// Enqueues a prefix of `messages` in order, and returns its length. Zero means the queue is full.
pub fn produce_batch<C: ClientContext>(
    client: &Client<C>,
    topic_name: &CStr,
    messages: &[HeaderlessMessage<'_>],
) -> Result<usize, KafkaError> {
    let mut raw_messages: Vec<_> =
        messages.iter().take(MAX_BATCH_MESSAGES).map(HeaderlessMessage::to_raw).collect();

    // SAFETY: `client` is valid. With `RD_KAFKA_MSG_F_COPY`, librdkafka only reads the payloads and
    // keys, and retains no pointer to them.
    unsafe {
        let topic =
            ffi::rd_kafka_topic_new(client.native_ptr(), topic_name.as_ptr(), ptr::null_mut());
        if topic.is_null() {
            return Err(KafkaError::MessageProduction(ffi::rd_kafka_last_error().into()));
        }
        ffi::rd_kafka_produce_batch(
            topic,
            UNASSIGNED_PARTITION,
            ffi::RD_KAFKA_MSG_F_COPY | ffi::RD_KAFKA_MSG_F_PARTITION,
            raw_messages.as_mut_ptr(),
            raw_messages.len() as i32,
        );
        ffi::rd_kafka_topic_destroy(topic);
    }

    // After the first `QueueFull`, librdkafka fails every later message with the same code.
    for (index, message) in raw_messages.iter().enumerate() {
        match RDKafkaErrorCode::from(message.err) {
            RDKafkaErrorCode::NoError => {}
            RDKafkaErrorCode::QueueFull => return Ok(index),
            code => return Err(KafkaError::MessageProduction(code)),
        }
    }
    Ok(raw_messages.len())
}
