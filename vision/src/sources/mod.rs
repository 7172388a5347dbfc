//! Where frames come from: folders, video files, cameras, and a scene that millrace draws.

mod camera;
mod drawn;
mod ffmpeg;
mod folder;
mod matroska;

use std::path::Path;

use ffmpeg::{Decoding, VideoFile};
use millrace_core::io::{BadRecord, Opened, Origin, Place, Poll, Reading, Records, Source};
use millrace_core::registry::{Arguments, Connector, Format, Kind, Parameter};
use millrace_core::{Column, Error, Fault, Field, Notes, Result, Type, Value, bail};

use crate::frame::{Size, check_size};

const DRAWN: &str = "demo://traffic";
/// Of a folder, which has no time of its own.
const DEFAULT_FPS: f64 = 25.0;
const SCHEMES: [&str; 9] = ["rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "tcp", "udp"];

pub const FORMATS: [Format; 2] = [
    Format {
        name: "images",
        suffixes: &folder::SUFFIXES,
        read: |place, reading| open_place(place, reading, true),
        write: None,
    },
    Format {
        name: "video",
        suffixes: &["mp4", "m4v", "mkv", "avi", "mov", "webm", "mpg", "mjpeg", "h264", "ts"],
        read: |place, reading| open_place(place, reading, false),
        write: None,
    },
];

pub const VIDEO: Connector = Connector {
    is_live: |arguments| Settings::new(arguments, "path").is_ok_and(|settings| settings.is_live),
    ..Connector::source(
        "video",
        &[
            Parameter::required("path", Kind::Location),
            Parameter::optional("name", Kind::Text),
            Parameter::optional("size", Kind::Text),
            Parameter::optional("fps", Kind::Number),
            Parameter::optional("live", Kind::Bool),
            Parameter::optional("timeout", Kind::Duration),
            Parameter::optional("max_frames", Kind::Count),
            Parameter::optional("rate", Kind::Number),
        ],
        |arguments, reading, _| open(Settings::new(arguments, "path")?, &reading),
    )
};

/// ESP's.
pub const VIDEOCAP: Connector = Connector {
    is_live: |arguments| Settings::new(arguments, "filename").is_ok_and(|settings| settings.is_live),
    ..Connector::source(
        "videocap",
        &[
            Parameter::required("filename", Kind::Location),
            Parameter::optional("inputrate", Kind::Number),
            Parameter::optional("repeatcount", Kind::Count),
            Parameter::optional("resize_x", Kind::Count),
            Parameter::optional("resize_y", Kind::Count),
            Parameter::optional("publishformat", Kind::Choice(&["wide", "jpeg"])),
            Parameter::optional("maxevents", Kind::Count),
            Parameter::optional("blocksize", Kind::Ignored),
        ],
        |arguments, reading, _| open(Settings::new(arguments, "filename")?, &reading),
    )
};

#[derive(Clone, Default)]
struct Settings {
    /// A path, or a URL, which may hold a password.
    location: String,
    is_url: bool,
    is_live: bool,
    is_folder: bool,
    name: Option<String>,
    size: Option<Size>,
    fps: Option<f64>,
    rate: Option<f64>,
    /// In microseconds.
    timeout: Option<i64>,
    most: Option<i64>,
    repeats: i64,
    is_jpeg: bool,
}

impl Settings {
    fn of_path(path: &Path) -> Self {
        let is_live = path.starts_with("/dev") && path.to_string_lossy().contains("video");
        Self {
            location: path.to_string_lossy().into_owned(),
            is_live,
            is_folder: path.is_dir() || folder::is_picture(path),
            ..Self::default()
        }
    }

    /// From the parameters of either connector.
    fn new(arguments: &Arguments, location: &str) -> Result<Self> {
        let own = match (arguments.text(location), arguments.place()) {
            (Some(url), _) if url != DRAWN && !SCHEMES.contains(&url.split(':').next().unwrap_or_default()) => {
                bail!("a camera's URL starts with one of {}", SCHEMES.join(", "))
            }
            (Some(url), _) => Self { location: url.into(), is_url: true, is_live: url != DRAWN, ..Self::default() },
            (_, Some(Place::File(path))) => Self::of_path(path),
            _ => bail!("frames cannot come from standard input"),
        };
        let spelled = arguments.text("size").map(|size| {
            size.split_once('x').and_then(|(width, height)| Some([width.parse().ok()?, height.parse().ok()?]))
        });
        let size = match (spelled, ["resize_x", "resize_y"].map(|name| arguments.whole(name).filter(|&side| side > 0)))
        {
            (Some(None), _) => bail!("`size` must be like '1280x720'"),
            (Some(size), _) => size,
            (_, [Some(width), Some(height)]) => Some([width as usize, height as usize]),
            (_, [None, None]) => None,
            _ => bail!("give both `resize_x` and `resize_y`"),
        };
        let [fps, rate, input_rate] =
            ["fps", "rate", "inputrate"].map(|name| arguments.number(name).filter(|&number| number > 0.0));
        let is_live = arguments.whole("live").map_or(own.is_live, |is_live| is_live == 1);
        if is_live && (own.is_folder || own.location == DRAWN)
            || size.is_some() && (own.is_folder || own.location == DRAWN)
        {
            bail!("only a video or a camera can be `live` or have a `size`");
        }
        Ok(Self {
            is_live,
            name: arguments.text("name").map(String::from),
            size: size.map(check_size).transpose()?,
            fps: fps.or(input_rate.filter(|_| is_live)),
            rate: rate.or(input_rate).filter(|_| !is_live),
            timeout: arguments.whole("timeout").filter(|&micros| micros > 0),
            most: arguments.whole("max_frames").or(arguments.whole("maxevents")).filter(|&most| most > 0),
            repeats: arguments.whole("repeatcount").unwrap_or(0),
            is_jpeg: arguments.text("publishformat") == Some("jpeg"),
            ..own
        })
    }

    /// Of a URL only the host, since the rest may be secret.
    fn shown(&self) -> &str {
        let Some((_, rest)) = self.location.split_once("://").filter(|_| self.is_url) else { return &self.location };
        match rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len())) {
            // What looks like the host may be a piece of a password.
            (_, path) if path.contains('@') => "camera",
            (authority, _) => authority.rsplit('@').next().unwrap_or_default(),
        }
    }
}

struct Shot {
    picture: Vec<u8>,
    /// In microseconds.
    time: i64,
    /// The frames that were dropped just before it.
    skipped: i64,
    file: Option<String>,
}

enum Next {
    Shot(Shot),
    /// With whether it stands for a frame.
    Bad(Fault, bool),
    Pending,
    End,
}

trait Frames: Send {
    fn next(&mut self, notes: &mut Notes) -> Result<Next>;

    fn progress(&self) -> Option<(f64, f64)> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Picture,
    Time,
    Number,
    Camera,
    File,
    Generated,
}

fn roles(reading: &Reading) -> Result<Vec<Role>> {
    let role = |(index, Field { name, ty }): (usize, &Field)| match (&*name.to_lowercase(), ty) {
        _ if reading.generated == Some(index) => Ok(Role::Generated),
        (_, Type::Blob) => Ok(Role::Picture),
        (_, Type::Timestamp) => Ok(Role::Time),
        ("frame" | "id" | "index" | "number", Type::Int | Type::Long) => Ok(Role::Number),
        ("camera", Type::Text) => Ok(Role::Camera),
        ("file", Type::Text) => Ok(Role::File),
        _ => bail!(
            "nothing fills the field `{name}`; a frame has an image, a timestamp, an integer `frame` or `id`, and the strings `camera` and `file`"
        ),
    };
    let roles = reading.schema.iter().enumerate().map(role).collect::<Result<Vec<_>>>()?;
    if roles.contains(&Role::Picture) {
        Ok(roles)
    } else {
        bail!("the stream needs a field of type image for the frames")
    }
}

/// Gives a frame at a time, so that few are in memory at once.
struct FrameSource {
    frames: Box<dyn Frames>,
    settings: Settings,
    roles: Vec<Role>,
    camera: String,
    number: i64,
}

impl FrameSource {
    fn records(&self, Shot { picture, time, file, .. }: Shot) -> Result<Records, Fault> {
        let picture =
            if self.settings.is_jpeg { crate::functions::portable(&[picture.into()])? } else { picture.into() };
        let (picture, text) =
            (Column::shared([picture]), |text: Option<&str>| Column::from_values(&Type::Text, [Value::from(text)]));
        let column = |role: &Role| match role {
            Role::Picture => picture.clone(),
            Role::Time => Column::from_words(vec![time]),
            Role::Number => Column::from_words(vec![self.number]),
            Role::Camera => text(Some(&self.camera)),
            Role::File => text(file.as_deref()),
            Role::Generated => Column::Null,
        };
        Ok(Records::new(self.roles.iter().map(column).collect(), Vec::new(), [self.number]))
    }
}

impl Source for FrameSource {
    fn poll(&mut self, _: usize) -> Result<Poll> {
        let mut notes = Notes::default();
        let next = if self.settings.most.is_some_and(|most| self.number >= most) {
            Next::End
        } else {
            self.frames.next(&mut notes)?
        };
        let made = match next {
            Next::Shot(shot) => {
                notes.add("frames skipped for a newer one", shot.skipped as u64);
                self.number += shot.skipped + 1;
                self.records(shot)
            }
            Next::Bad(fault, is_frame) => {
                self.number += i64::from(is_frame);
                Err(fault)
            }
            _ if !notes.0.is_empty() => Ok(Records::default()),
            Next::Pending => return Ok(Poll::Pending),
            Next::End => return Ok(Poll::End),
        };
        let bad =
            |fault| Records { bad: vec![BadRecord { position: self.number, fault, text: None }], ..Records::default() };
        Ok(Poll::Records(Records { notes, ..made.unwrap_or_else(bad) }))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.frames.progress()
    }

    fn is_in_order(&self) -> bool {
        true
    }
}

/// Each source of a stream needs a name of its own, or they would share a tracker.
fn camera_name(settings: &Settings, roles: &[Role], reading: &Reading) -> Result<String> {
    let mut taken = reading.source_names.lock().expect("no source panics");
    if !taken.is_empty() && !roles.contains(&Role::Camera) && !reading.takes_opcodes {
        bail!("a stream with several sources of frames needs the string field `camera`");
    }
    let stem = Path::new(&settings.location).file_stem().unwrap_or_default().to_string_lossy();
    let usual = if settings.is_url { settings.shown() } else { &stem };
    let numbered = (1..).map(|number| if number == 1 { usual.into() } else { format!("{usual}-{number}") });
    let name =
        settings.name.iter().cloned().chain(numbered).find(|name| settings.name.is_some() || !taken.contains(name));
    Ok(taken.push_mut(name.expect("numbers do not run out")).clone())
}

fn open_place(place: &Place, reading: &Reading, is_folder: bool) -> Result<Opened> {
    let Place::File(path) = place else { bail!("frames cannot come from standard input") };
    open(Settings { is_folder, ..Settings::of_path(path) }, reading)
}

fn open(settings: Settings, reading: &Reading) -> Result<Opened> {
    let (path, origin) = (Path::new(&settings.location), Origin { name: settings.shown().into(), unit: "frame" });
    let roles = roles(reading).map_err(|error| error.within(&origin.name))?;
    let camera = camera_name(&settings, &roles, reading)?;
    if !settings.is_url && !(settings.is_live && path.starts_with("/dev")) {
        std::fs::metadata(path).map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
    }
    let frames: Box<dyn Frames> = match settings {
        _ if settings.location == DRAWN => Box::new(drawn::Traffic::new()),
        Settings { is_folder: true, fps, .. } => {
            Box::new(folder::Folder::new(path, fps.unwrap_or(DEFAULT_FPS), reading.limits.record)?)
        }
        Settings { is_live: true, .. } => Box::new(camera::Camera::new(Decoding::start(&settings)?, settings.clone())),
        _ => Box::new(VideoFile::new(settings.clone())?),
    };
    let rate = settings.rate;
    Ok(Opened { source: Box::new(FrameSource { frames, settings, roles, camera, number: 0 }), origin, rate })
}
