//! One camera's tracks, from frame to frame.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::assign::Assigner;
use super::kalman::Filter;
use crate::area::{Area, Detection, unsuppressed};

/// Boxes are grown by this share before they are compared, and by more for each second that a track has not been seen.
const PADDING: f64 = 0.25;
const PADDING_A_SECOND: f64 = 0.3;
/// The same for a track that has been seen only once, and so has no speed.
const FIRST_PADDING_A_SECOND: f64 = 2.3;
/// A sighting counts for this much more than its score is above `high_score`, and four such confirm a track.
const SIGHTING: f64 = 0.2;
const CONFIRMATION: f64 = 4.0 * SIGHTING - 1e-9;
/// A first sighting with this score confirms a track alone.
const CERTAIN: f64 = 0.99;
/// A wait for a frame that is this many times the last one is a break.
const UNSTEADY: f64 = 3.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    ByteTrack,
    Iou,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub method: Method,
    pub low_score: f64,
    pub high_score: f64,
    pub new_score: f64,
    pub min_iou: f64,
    pub second_iou: f64,
    pub duplicate_iou: Option<f64>,
    /// `None` lets the scores decide.
    pub min_hits: Option<u32>,
    /// In seconds.
    pub max_age: f64,
    pub trail: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Track {
    /// 0 until it is confirmed.
    pub id: i64,
    pub filter: Filter,
    /// The place of its detection in the last frame, if it had one.
    pub detection: Option<usize>,
    pub area: Area,
    pub trail: VecDeque<[f64; 2]>,
    seen: f64,
    hits: u32,
    best_score: f64,
    evidence: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tracker {
    tracks: Vec<Track>,
    /// The time of the last frame, and the seconds before it since the one before.
    now: Option<f64>,
    interval: Option<f64>,
}

/// What the trackers of one operator share. Only `last_id` is state.
#[derive(Default)]
pub struct Workspace {
    pub last_id: i64,
    assigner: Assigner,
    matches: Vec<Option<usize>>,
    is_taken: Vec<bool>,
    rows: Vec<(usize, Area, f64)>,
    columns: Vec<usize>,
}

impl Track {
    fn see(&mut self, place: usize, found: &Detection, now: f64, settings: &Settings) {
        (self.detection, self.seen, self.hits) = (Some(place), now, self.hits.saturating_add(1));
        self.best_score = self.best_score.max(found.score);
        self.evidence += found.score - settings.high_score + SIGHTING;
        self.area = if settings.method == Method::Iou { found.area } else { self.filter.area() };
        if settings.trail > 0 {
            let [x, y, ..] = self.area.centred();
            self.trail.drain(..(self.trail.len() + 1).saturating_sub(settings.trail));
            self.trail.push_back([x, y]);
        }
    }

    fn is_convincing(&self, settings: &Settings) -> bool {
        match (settings.method, settings.min_hits) {
            (Method::Iou, hits) => self.hits >= hits.unwrap_or(1) && self.best_score >= settings.high_score,
            (Method::ByteTrack, Some(hits)) => self.hits >= hits,
            (Method::ByteTrack, None) if self.hits == 1 => self.best_score >= CERTAIN,
            (Method::ByteTrack, None) => self.evidence >= CONFIRMATION,
        }
    }
}

impl Tracker {
    /// The confirmed tracks that the last frame showed, oldest first.
    pub fn visible(&self) -> impl Iterator<Item = (&Track, usize)> + Clone {
        self.tracks.iter().filter(|track| track.id > 0).filter_map(|track| Some((track, track.detection?)))
    }

    /// As if there had been a frame with nothing in it.
    pub fn miss(&mut self) {
        self.tracks.iter_mut().for_each(|track| track.detection = None);
    }

    /// Matches the free tracks and detections that the two tests pick.
    fn associate(
        &self,
        found: &[Detection],
        picks: (impl Fn(&Track) -> bool, impl Fn(f64) -> bool),
        min_iou: f64,
        is_padded: bool,
        work: &mut Workspace,
    ) {
        let Workspace { assigner, matches, is_taken, rows, columns, .. } = work;
        columns.clear();
        columns.extend((0..found.len()).filter(|&place| !is_taken[place] && picks.1(found[place].score)));
        rows.clear();
        for (index, track) in self
            .tracks
            .iter()
            .enumerate()
            .filter(|(index, track)| !columns.is_empty() && matches[*index].is_none() && picks.0(track))
        {
            let growth = if track.hits == 1 { FIRST_PADDING_A_SECOND } else { PADDING_A_SECOND };
            let padding = if is_padded {
                (PADDING + growth * (self.now.unwrap_or(track.seen) - track.seen)).min(1.0)
            } else {
                0.0
            };
            rows.push((index, track.filter.area().padded(padding), padding));
        }
        let gain =
            |row: usize, column: usize| match rows[row].1.overlap(&found[columns[column]].area.padded(rows[row].2)) {
                overlap if overlap >= min_iou && overlap > 0.0 => overlap - min_iou + 0.01,
                _ => 0.0,
            };
        for (row, column) in assigner.assign(rows.len(), columns.len(), gain) {
            (matches[rows[row].0], is_taken[columns[column]]) = (Some(columns[column]), true);
        }
    }

    /// Takes a frame at `now`, in seconds, which is no earlier than the last.
    pub fn step(&mut self, now: f64, found: &[Detection], settings: &Settings, work: &mut Workspace) {
        let interval = self.now.replace(now).map(|before| now - before);
        let elapsed = interval.unwrap_or(0.0);
        // A camera whose frames are further apart than `max_age` has not lost what its last frame showed.
        let is_steady = std::mem::replace(&mut self.interval, interval).is_none_or(|usual| elapsed <= UNSTEADY * usual);
        self.tracks.retain(|track| match now - track.seen <= settings.max_age + 1e-6 {
            true => track.id > 0 || track.detection.is_some(),
            false => is_steady && track.detection.is_some(),
        });
        for track in &mut self.tracks {
            if track.detection.is_none() {
                track.filter.keep_size();
            }
            track.filter.predict(elapsed);
        }
        work.matches.clear();
        work.matches.resize(self.tracks.len(), None);
        work.is_taken.clear();
        work.is_taken
            .extend(found.iter().map(|one| one.score < settings.low_score || settings.duplicate_iou.is_some()));
        for place in
            settings.duplicate_iou.into_iter().flat_map(|overlap| unsuppressed(found, overlap, false, usize::MAX))
        {
            work.is_taken[place] = found[place].score < settings.low_score;
        }
        let is_high = |score: f64| score >= settings.high_score;
        if settings.method == Method::ByteTrack {
            self.associate(found, (|track| track.id > 0, is_high), settings.min_iou, true, work);
            // A doubtful detection is enough to go on with a track that was just seen.
            self.associate(
                found,
                (|track| track.id > 0 && track.detection.is_some(), |score| !is_high(score)),
                settings.second_iou,
                true,
                work,
            );
            self.associate(found, (|track| track.id == 0, is_high), settings.min_iou, true, work);
        } else {
            [settings.min_iou, settings.second_iou]
                .into_iter()
                .for_each(|least| self.associate(found, (|_| true, |_| true), least, false, work));
        }

        for (track, matched) in self.tracks.iter_mut().zip(&work.matches) {
            track.detection = None;
            if let Some(place) = *matched {
                track.filter.update(found[place].area);
                track.see(place, &found[place], now, settings);
            }
        }
        for (place, one) in
            found.iter().enumerate().filter(|(place, one)| !work.is_taken[*place] && one.score >= settings.new_score)
        {
            let (filter, trail) = (Filter::new(one.area), VecDeque::new());
            let track = Track {
                id: 0,
                filter,
                detection: None,
                area: one.area,
                trail,
                seen: now,
                hits: 0,
                best_score: 0.0,
                evidence: 0.0,
            };
            self.tracks.push_mut(track).see(place, one, now, settings);
        }
        for track in self
            .tracks
            .iter_mut()
            .filter(|track| track.id == 0 && track.detection.is_some() && track.is_convincing(settings))
        {
            work.last_id += 1;
            track.id = work.last_id;
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.tracks.iter().map(|track| size_of::<Track>() + 16 * track.trail.len()).sum::<usize>()
    }
}
