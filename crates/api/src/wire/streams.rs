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
        #[if_empty(Absent)]
        "Data" data: Option<Data>,
        #[if_empty(Absent)]
        "File" file: String,
        /// The position in the file after `data`.
        #[if_empty(Absent)]
        "Offset" offset: u64,
        /// `file truncated` or `file deleted`.
        #[if_empty(Absent)]
        "FileEvent" file_event: String,
    }

    /// A message from the client of an exec session.
    ExecInput {
        #[if_empty(Absent)]
        "stdin" stdin: Option<ExecStream>,
        #[if_empty(Absent)]
        "tty_size" tty_size: Option<TerminalSize>,
    }

    /// A message to it. The last has `exited` and `result`.
    ExecOutput {
        #[if_empty(Absent)]
        "stdout" stdout: Option<ExecStream>,
        #[if_empty(Absent)]
        "stderr" stderr: Option<ExecStream>,
        #[if_empty(Absent)]
        "exited" exited: bool,
        #[if_empty(Absent)]
        "result" result: Option<ExecResult>,
    }

    /// Bytes on one of a session's streams, or its end.
    ExecStream {
        #[if_empty(Absent)]
        "data" data: Option<Data>,
        #[if_empty(Absent)]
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
