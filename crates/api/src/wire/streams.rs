//! Files, and the frames of file streams and exec sessions. A default frame is `{}`, the heartbeat.

use model::call::Data;

use crate::Time;

wire_types! {
    /// `/v1/client/fs/stat/:id`, and an entry of `/v1/client/fs/ls/:id`.
    AllocFileInfo {
        "Name" name: String,
        "IsDir" is_dir: bool,
        "Size" size: u64,
        /// As in `drwxr-xr-x`.
        "FileMode" file_mode: String,
        "ModTime" mod_time: Time,
    }

    /// A piece of `/v1/client/fs/logs/:id` or `/v1/client/fs/stream/:id`.
    StreamFrame {
        #[serde(skip_serializing_if = "is_default")]
        "Data" data: Option<Data>,
        #[serde(skip_serializing_if = "is_default")]
        "File" file: String,
        /// The position in the file after `data`.
        #[serde(skip_serializing_if = "is_default")]
        "Offset" offset: u64,
        /// `file truncated` or `file deleted`.
        #[serde(skip_serializing_if = "is_default")]
        "FileEvent" file_event: String,
    }

    /// A message from the client of an exec session.
    ExecInput {
        #[serde(skip_serializing_if = "is_default")]
        "stdin" stdin: Option<ExecStream>,
        #[serde(skip_serializing_if = "is_default")]
        "tty_size" tty_size: Option<TerminalSize>,
    }

    /// A message to it. The last has `exited` and `result`.
    ExecOutput {
        #[serde(skip_serializing_if = "is_default")]
        "stdout" stdout: Option<ExecStream>,
        #[serde(skip_serializing_if = "is_default")]
        "stderr" stderr: Option<ExecStream>,
        #[serde(skip_serializing_if = "is_default")]
        "exited" exited: bool,
        #[serde(skip_serializing_if = "is_default")]
        "result" result: Option<ExecResult>,
    }

    /// Bytes on one of a session's streams, or its end.
    ExecStream {
        #[serde(skip_serializing_if = "is_default")]
        "data" data: Option<Data>,
        #[serde(skip_serializing_if = "is_default")]
        "close" close: bool,
    }

    /// In characters.
    TerminalSize {
        "height" height: u16,
        "width" width: u16,
    }

    /// How a session's command ended.
    ExecResult {
        "exit_code" exit_code: i32,
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
