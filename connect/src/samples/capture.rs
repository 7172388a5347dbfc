//! The `audio` connector: a sound card or a USB DAQ, through `arecord` or `ffmpeg`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use millrace_core::io::{Opened, Origin, Poll, Reading, Records, Source};
use millrace_core::registry::{Arguments, Connector, Kind, Parameter};
use millrace_core::text::{SECOND, excerpt};
use millrace_core::{Error, Fault, Registry, Result, bail};

use super::pcm::{Encoding, Message, PcmSource, read_up_to};
use super::{Spreader, numbered_channels};

/// Samples wait here while the engine is busy. Past this they are dropped, since a device cannot wait.
const QUEUE_BYTES: usize = 16 << 20;
/// What a pipe can hold, and so how far the samples can be behind a complaint about them.
const PIPE_BYTES: usize = 64 * 1024;

pub const CONNECTOR: Connector = Connector {
    is_live: |_| true,
    ..Connector::source(
        "audio",
        &[
            Parameter::optional("device", Kind::Text),
            Parameter::required("rate", Kind::Count),
            Parameter::optional("channels", Kind::Count),
            Parameter::optional("bits", Kind::Choice(&["16", "24", "32"])),
            Parameter::optional("program", Kind::Choice(&["arecord", "ffmpeg"])),
            Parameter::optional("driver", Kind::Choice(&["alsa", "pulse", "avfoundation", "dshow", "lavfi"])),
            Parameter::optional("duration", Kind::Duration),
        ],
        source,
    )
};

fn command(arguments: &Arguments, rate: u32, channels: usize) -> Result<(Command, Encoding)> {
    let (encoding, alsa_format, ffmpeg_format) = match arguments.text("bits") {
        Some("16") => (Encoding::I16, "S16_LE", "s16le"),
        Some("24") => (Encoding::I24, "S24_3LE", "s24le"),
        _ => (Encoding::I32, "S32_LE", "s32le"),
    };
    let (device, driver) = (arguments.text("device").unwrap_or("default"), arguments.text("driver"));
    let (rate, channels) = (&*rate.to_string(), &*channels.to_string());
    let mut command =
        Command::new(arguments.text("program").unwrap_or(if driver.is_some() { "ffmpeg" } else { "arecord" }));
    if command.get_program() == "ffmpeg" {
        command.args(["-nostdin", "-hide_banner", "-loglevel", "warning", "-f", driver.unwrap_or("alsa")]);
        match driver {
            Some("lavfi") => command.arg("-re"),
            Some("avfoundation") => &mut command,
            Some("alsa") | None => {
                command.args(["-sample_rate", rate, "-channels", channels, "-acodec", &format!("pcm_{ffmpeg_format}")])
            }
            Some(_) => command.args(["-sample_rate", rate, "-channels", channels]),
        };
        command.args(["-i", device, "-ar", rate, "-ac", channels, "-f", ffmpeg_format, "pipe:1"]);
    } else if driver.is_some_and(|driver| driver != "alsa") {
        bail!("`arecord` has only the driver alsa");
    } else {
        command.args(["-t", "raw", "-f", alsa_format, "-r", rate, "-c", channels, "-D", device]);
    }
    // Ctrl-C is for millrace, which would else take the child's end for a failure.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok((command, encoding))
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as i64)
}

/// What the child has said on standard error.
#[derive(Default)]
struct Complaints {
    has_overrun: AtomicBool,
    /// `arecord` only warns if the device has another rate.
    has_other_rate: AtomicBool,
    last: Mutex<String>,
}

impl Complaints {
    fn listen(&self, errors: ChildStderr) {
        let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
        while errors.by_ref().take(1024).read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            let said = String::from_utf8_lossy(&line).trim().replace(char::is_control, " ");
            self.has_overrun.fetch_or(
                ["overrun!!!", "buffer xrun", "too full"].iter().any(|sign| said.contains(sign)),
                Ordering::SeqCst,
            );
            if !self.has_other_rate.fetch_or(said.contains("rate is not accurate"), Ordering::SeqCst)
                && !said.is_empty()
            {
                *self.last.lock().expect("no thread panics") = said;
            }
            line.clear();
        }
    }
}

struct Recorder {
    samples: ChildStdout,
    sender: SyncSender<Result<Message>>,
    complaints: Arc<Complaints>,
    block_bytes: usize,
    bytes_a_second: f64,
    bytes_left: u64,
}

impl Recorder {
    /// True if the child's output ended before the duration did.
    fn run(mut self) -> Result<bool> {
        // The bytes dropped in the gap that is open, and those that are still to be.
        let (mut gap, mut doubtful, mut has_begun) = (None::<usize>, 0_usize, false);
        while self.bytes_left > 0 {
            let block = read_up_to(&mut self.samples, self.bytes_left.min(self.block_bytes as u64) as usize)?;
            if block.is_empty() || self.complaints.has_other_rate.load(Ordering::SeqCst) {
                break;
            }
            let (len, began) = (block.len(), now() - (block.len() as f64 / self.bytes_a_second * SECOND as f64) as i64);
            self.bytes_left -= len as u64;
            if self.complaints.has_overrun.swap(false, Ordering::SeqCst) {
                doubtful = PIPE_BYTES + len;
            }
            let is_doubtful = doubtful > 0;
            doubtful = doubtful.saturating_sub(len);
            let lead = gap
                .map(|dropped| Message::Gap(self.overrun(dropped), Some(began)))
                .or((!has_begun).then_some(Message::Start(began)));
            let is_led = !is_doubtful && lead.map_or(Ok(true), |lead| self.offer(lead))?;
            (gap, has_begun) = (gap.filter(|_| !is_led), has_begun || is_led);
            if !is_led || !self.offer(Message::Samples(block))? {
                *gap.get_or_insert(0) += len;
            }
        }
        gap.into_iter().for_each(|dropped| _ = self.sender.send(Ok(Message::Gap(self.overrun(dropped), None))));
        Ok(self.bytes_left > 0)
    }

    /// Whether there was room for it.
    fn offer(&self, message: Message) -> Result<bool> {
        match self.sender.try_send(Ok(message)) {
            Err(TrySendError::Disconnected(_)) => Err(Error::OutputClosed),
            outcome => Ok(outcome.is_ok()),
        }
    }

    fn overrun(&self, dropped: usize) -> Fault {
        let seconds = dropped as f64 / self.bytes_a_second;
        Fault::new(
            "overrun",
            format_args!("samples came faster than they were taken, and at least {seconds:.3} s of them are lost"),
        )
    }
}

/// Ends the child with the run.
struct Capture(PcmSource, Arc<Mutex<Child>>);

impl Source for Capture {
    fn poll(&mut self, rows: usize) -> Result<Poll> {
        self.0.poll(rows)
    }

    /// Unlike a file's, these samples cannot be read again.
    fn leftovers(&mut self) -> Result<Option<Records>> {
        _ = self.1.lock().expect("no thread panics").kill();
        Ok(self.0.messages.recv().ok().and_then(Result::ok).map(|message| self.0.records(message)))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let mut child = self.1.lock().expect("no thread panics");
        _ = child.kill().and_then(|()| child.wait());
    }
}

fn source(arguments: &Arguments, reading: Reading, _: &Registry) -> Result<Opened> {
    let count = |name: &str| u32::try_from(arguments.whole(name).unwrap_or(1)).unwrap_or(0);
    let (rate, channels, device) =
        (count("rate"), count("channels") as usize, arguments.text("device").unwrap_or("default"));
    let origin = Origin { name: format!("the audio device {}", excerpt(device.as_bytes())).into(), unit: "row" };
    let spreader = Spreader::new(&reading, numbered_channels(channels), rate, false)
        .map_err(|error| error.within(&origin.name))?;
    let (mut command, encoding) = command(arguments, rate, channels)?;
    let program = command.get_program().display().to_string();
    let package = if program == "arecord" { "alsa-utils" } else { "ffmpeg" };
    let mut child = command
        .spawn()
        .map_err(|error| Error::new(format_args!("cannot run `{program}`: {error}; install the package {package}")))?;

    let frame_bytes = PcmSource::frame_bytes(&spreader, encoding);
    let (block_bytes, complaints) = (spreader.block_len() * frame_bytes, Arc::<Complaints>::default());
    let (sender, messages) = sync_channel(QUEUE_BYTES / block_bytes);
    let frames = |duration: i64| (duration as f64 / SECOND as f64 * f64::from(rate)).round() as u64;
    let recorder = Recorder {
        samples: child.stdout.take().expect("it is piped"),
        sender: sender.clone(),
        complaints: complaints.clone(),
        block_bytes,
        bytes_a_second: f64::from(rate) * frame_bytes as f64,
        bytes_left: arguments
            .whole("duration")
            .map_or(u64::MAX, |duration| frames(duration).saturating_mul(frame_bytes as u64)),
    };
    let (errors, heard) = (child.stderr.take().expect("it is piped"), complaints.clone());
    let (listener, child) = (std::thread::spawn(move || heard.listen(errors)), Arc::new(Mutex::new(child)));
    let watched = child.clone();
    std::thread::spawn(move || {
        // The recorder has closed the pipe by now, which ends a child that is still writing.
        let outcome = recorder.run().and_then(|has_ended_early| {
            let has_failed = has_ended_early
                && (listener.join().is_err() || !watched.lock().expect("no thread panics").wait()?.success());
            match has_failed || complaints.has_other_rate.load(Ordering::SeqCst) {
                true => bail!("`{program}` stopped: {}", complaints.last.lock().expect("no thread panics")),
                false => Ok(()),
            }
        });
        outcome.unwrap_or_else(|error| _ = sender.send(Err(error)));
    });
    let source = PcmSource { messages, spreader, encoding, epoch: 0, next: 0, length: None };
    Ok(Opened { source: Box::new(Capture(source, child)), origin, rate: None })
}
