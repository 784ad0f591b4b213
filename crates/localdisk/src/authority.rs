//! Serving clients that give the socket's path as `:authority`, as gRPC's C library and many Go
//! programs do. `h2` resets such a request before any code of ours could see it, and has no setting
//! for it. So the header is replaced on the way in.
//!
//! Header compression has state, so every header block is decoded, and written out again as plain
//! literals. All other frames pass unchanged. See RFC 9113, section 6, and RFC 7541.

use std::io;

use loona_hpack::Decoder;
use loona_hpack::encoder::encode_integer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::UnixStream;

const PREFACE_BYTES: usize = 24;
/// What HTTP/2 allows unless the server says otherwise, which ours does not.
const LARGEST_FRAME: usize = 16384;
const LARGEST_TABLE: usize = 4096;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_BYTES: usize = 5;
const LITERAL_WITHOUT_INDEXING: u8 = 0;

struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

/// Returns the connection as the server should see it. It closes when either side does.
pub fn mend(mut client: UnixStream) -> DuplexStream {
    let (servers_end, ours) = tokio::io::duplex(LARGEST_FRAME);
    tokio::spawn(async move {
        let (from_client, mut to_client) = client.split();
        let (mut from_server, to_server) = tokio::io::split(ours);
        tokio::select! {
            _ = relay(BufReader::new(from_client), to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
    });
    servers_end
}

async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut preface = [0; PREFACE_BYTES];
    from.read_exact(&mut preface).await?;
    to.write_all(&preface).await?;
    let mut decoder = Decoder::new();
    decoder.set_max_allowed_table_size(LARGEST_TABLE);
    loop {
        let mut frame = Frame::read(&mut from).await?;
        if frame.kind == HEADERS {
            let block = whole_block(&frame, &mut from).await?;
            frame.payload = rewrite(&mut decoder, &block).ok_or(io::ErrorKind::InvalidData)?;
            frame.flags = frame.flags & END_STREAM | END_HEADERS;
        }
        to.write_all(&frame.to_bytes()).await?;
    }
}

/// The header block that `first` begins, without padding or priority.
async fn whole_block(first: &Frame, from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let has = |flag| first.flags & flag != 0;
    let padding = first.payload.first().filter(|_| has(PADDED)).map_or(0, |it| usize::from(*it));
    let start = usize::from(has(PADDED)) + if has(PRIORITY) { PRIORITY_BYTES } else { 0 };
    let fragment =
        first.payload.len().checked_sub(padding).and_then(|end| first.payload.get(start..end));
    let mut block = fragment.ok_or(io::ErrorKind::InvalidData)?.to_vec();
    let mut is_whole = has(END_HEADERS);
    while !is_whole {
        let next = Frame::read(from).await?;
        if (next.kind, next.stream) != (CONTINUATION, first.stream) || block.len() > LARGEST_FRAME {
            return Err(io::ErrorKind::InvalidData.into());
        }
        block.extend(next.payload);
        is_whole = next.flags & END_HEADERS != 0;
    }
    Ok(block)
}

/// `None` if the block is malformed, or its headers are more than one frame holds. The server
/// takes no more than that either.
fn rewrite(decoder: &mut Decoder<'_>, block: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    let decoded = decoder.decode_with_cb(block, |name, value| {
        let value = if *name == *b":authority" { b"localhost" } else { &*value };
        if plain.len() <= LARGEST_FRAME {
            plain.push(LITERAL_WITHOUT_INDEXING);
            for text in [&name, value] {
                plain.extend(encode_integer(text.len(), 7));
                plain.extend(text);
            }
        }
    });
    (decoded.is_ok() && plain.len() <= LARGEST_FRAME).then_some(plain)
}

impl Frame {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let [high, middle, low, kind] = from.read_u32().await?.to_be_bytes();
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if length > LARGEST_FRAME {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (flags, stream) = (from.read_u8().await?, from.read_u32().await?);
        let mut payload = vec![0; length];
        from.read_exact(&mut payload).await?;
        Ok(Self { kind, flags, stream, payload })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let [_, length @ ..] = (self.payload.len() as u32).to_be_bytes();
        [&length[..], &[self.kind, self.flags], &self.stream.to_be_bytes(), &self.payload].concat()
    }
}

#[cfg(test)]
mod tests {
    use loona_hpack::Encoder;
    use proptest::prelude::*;

    use super::*;

    fn relayed(frames: &[Frame]) -> Vec<Frame> {
        let mut input = vec![0; PREFACE_BYTES];
        input.extend(frames.iter().flat_map(Frame::to_bytes));
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let (mut output, mut frames) = (Vec::new(), Vec::new());
            relay(&input[..], &mut output).await.unwrap_err();
            let mut rest = &output[PREFACE_BYTES..];
            while !rest.is_empty() {
                frames.push(Frame::read(&mut rest).await.unwrap());
            }
            frames
        })
    }

    proptest! {
        #[test]
        fn only_the_authority_changes_however_a_block_is_framed(
            requests in prop::collection::vec(("[a-c]{1,2}", "[xy]{0,200}", 0u8..9, 0usize..40), 1..6),
        ) {
            let (mut encoder, mut sent) = (Encoder::new(), Vec::new());
            for (name, value, padding, cut) in &requests {
                let authority = (&b":authority"[..], &b"/run/csi.sock"[..]);
                let block = encoder.encode([authority, (name.as_bytes(), value.as_bytes())]);
                let (first, second) = block.split_at(block.len().min(*cut));
                let zeroes = vec![0; usize::from(*padding)];
                let payload = [&[*padding][..], &[0; PRIORITY_BYTES], first, &zeroes].concat();
                let frame = |kind, flags, payload| Frame { kind, flags, stream: 1, payload };
                sent.push(frame(HEADERS, PADDED | PRIORITY | END_STREAM, payload));
                sent.push(frame(CONTINUATION, END_HEADERS, second.to_vec()));
                sent.push(frame(0, 0, b"data".to_vec()));
            }
            let received = relayed(&sent);
            prop_assert_eq!(received.len(), 2 * requests.len());
            for ((name, value, ..), frames) in requests.into_iter().zip(received.chunks(2)) {
                let expected = [(":authority".into(), "localhost".into()), (name.into(), value.into())];
                prop_assert_eq!(Decoder::new().decode(&frames[0].payload).unwrap(), expected);
                prop_assert_eq!(frames[0].flags, END_STREAM | END_HEADERS);
                prop_assert_eq!(&frames[1].payload, b"data");
            }
        }

        #[test]
        fn noise_is_refused_or_comes_out_well_formed(flags: u8, payload: Vec<u8>) {
            for frame in relayed(&[Frame { kind: HEADERS, flags, stream: 1, payload }]) {
                prop_assert!(Decoder::new().decode(&frame.payload).is_ok());
            }
        }
    }
}
