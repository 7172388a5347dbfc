//! Video through an `ffmpeg` child process, and a video file as a source.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::thread::JoinHandle;

use millrace_core::{Error, Fault, Notes, Result, bail};

use super::matroska::Reader;
use super::{Frames, Next, Settings, Shot};
use crate::frame::MAX_PIXELS;

fn command(settings: &Settings) -> Command {
    let (mut command, location) = (Command::new("ffmpeg"), &settings.location);
    command.args(["-nostdin", "-hide_banner", "-loglevel", "error", "-max_pixels", &MAX_PIXELS.to_string()]);
    let size = settings.size.map(|[width, height]| format!("{width}x{height}"));
    match settings.is_url {
        // UDP loses packets, and is often blocked.
        true if location.starts_with("rtsp") => {
            command.args(["-rtsp_transport", "tcp", "-analyzeduration", "500000", "-i", location])
        }
        true => command.args(["-analyzeduration", "500000", "-i", location]),
        false if location.starts_with("/dev/") => {
            command.args(["-f", "v4l2"]).args(size.iter().flat_map(|size| ["-video_size", size])).args(["-i", location])
        }
        false => command.args(settings.is_live.then_some("-re")).arg("-i").arg(format!("file:{location}")),
    };
    command
        .args(settings.fps.iter().flat_map(|fps| ["-vf".into(), format!("fps={fps}")]))
        .args(size.iter().flat_map(|size| ["-s", size]));
    command.args(["-map", "0:v:0", "-c:v", "rawvideo", "-pix_fmt", "bgr24", "-enc_time_base", "1:1000"]);
    command.args(["-f", "matroska", "-allow_raw_vfw", "1", "-write_crc32", "0", "-flush_packets", "1", "pipe:1"]);
    // Ctrl-C is for millrace, which would else take the child's end for a failure.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The first of its errors, without the URL.
fn first_complaint(errors: ChildStderr, settings: &Settings) -> Option<String> {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    _ = errors.by_ref().take(4096).read_until(b'\n', &mut line);
    _ = std::io::copy(&mut errors, &mut std::io::sink());
    let said = String::from_utf8_lossy(&line).replace(&settings.location, settings.shown());
    let words = said.split_whitespace().filter(|word| !word.contains("://") && !word.contains(char::is_control));
    Some(words.collect::<Vec<_>>().join(" ")).filter(|said| !said.is_empty())
}

/// A running `ffmpeg`, which ends when this is dropped.
pub struct Process {
    child: Child,
    complaint: Option<JoinHandle<Option<String>>>,
}

impl Process {
    pub fn kill(&mut self) {
        _ = self.child.kill();
    }

    /// Waits for its end, and gives whether that was good, and its first error.
    pub fn finish(&mut self) -> (bool, Option<String>) {
        let is_good = self.child.wait().is_ok_and(|status| status.success());
        (is_good, self.complaint.take().and_then(|listener| listener.join().ok().flatten()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Decoding {
    pub process: Process,
    pub frames: Reader<ChildStdout>,
}

impl Decoding {
    pub(super) fn start(settings: &Settings) -> Result<Self> {
        let mut child = command(settings)
            .spawn()
            .map_err(|error| Error::new(format_args!("cannot run `ffmpeg`: {error}; install the package ffmpeg")))?;
        let (frames, errors, settings) =
            (child.stdout.take().expect("it is piped"), child.stderr.take().expect("it is piped"), settings.clone());
        let complaint = Some(std::thread::spawn(move || first_complaint(errors, &settings)));
        Ok(Self { process: Process { child, complaint }, frames: Reader::new(frames) })
    }
}

/// Every frame is given, however long each takes.
pub struct VideoFile {
    settings: Settings,
    decoding: Option<Decoding>,
    /// When this pass began, and the times of the last two frames.
    start: i64,
    times: Option<[i64; 2]>,
}

impl VideoFile {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        Ok(Self { decoding: Some(Decoding::start(&settings)?), settings, start: 0, times: None })
    }
}

impl Frames for VideoFile {
    fn next(&mut self, _: &mut Notes) -> Result<Next> {
        while let Some(decoding) = &mut self.decoding {
            if let Some((frame, own_time)) = decoding.frames.next()? {
                let time = self.times.map_or(own_time, |[_, last]| last.max(self.start + own_time));
                self.times = Some([self.times.map_or(time, |[_, last]| last), time]);
                return Ok(Next::Shot(Shot { picture: frame.into_bytes(), time, skipped: 0, file: None }));
            }
            let (is_good, complaint) = decoding.process.finish();
            let Some([before, last]) = self.times else {
                bail!("`ffmpeg` found no frames: {}", complaint.unwrap_or_default())
            };
            (self.start, self.settings.repeats) = (2 * last - before, self.settings.repeats - 1);
            self.decoding = (self.settings.repeats >= 0).then(|| Decoding::start(&self.settings)).transpose()?;
            if let Some(problem) = complaint.or((!is_good).then(|| "it was stopped".into())) {
                return Ok(Next::Bad(
                    Fault::new(
                        "bad video",
                        format_args!("frames may be missing or spoilt, since `ffmpeg` reported: {problem}"),
                    ),
                    false,
                ));
            }
        }
        Ok(Next::End)
    }
}
