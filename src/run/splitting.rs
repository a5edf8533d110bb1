//! Whether the ranks of a pass each run a part of the pipeline, and how they then find each other.

use std::sync::Arc;

use super::Dealing;
use crate::engine::{Checkpoint, Context, History, Team, misfit};
use crate::error::Result;
use crate::interp::Session;
use crate::interp::digest::Digest;
use crate::plan::{Dataset, Division, Phases, by_split};

pub struct Splitting {
    pub division: Division,
    pub parts: u64,
    pub team: Arc<Team>,
}

/// A pass that is `saved` goes on as it began. A new one is split if its ranks can talk, and would gain by it.
pub fn splitting(
    session: &Arc<Session>,
    whole: &Dataset,
    dealing: Option<&Dealing>,
    phases: &Phases,
    history: &History,
    context: &Context,
    saved: Option<&Checkpoint>,
) -> Result<Option<Splitting>> {
    let board = dealing.filter(|dealing| dealing.ranks.count > 1).and_then(|dealing| dealing.board.clone());
    let parts = saved.map_or(board.is_some().then(|| phases.last().ranks), |saved| saved.parts);
    let Some(parts) = parts else { return Ok(None) };
    let rank = dealing.map_or(0, |dealing| dealing.ranks.index);
    // Ranks that can't tell their pipeline from another, as when it holds a generator's object, can't trust a message.
    let found = by_split(whole, parts, phases, rank).zip(session.digest_for_ranks());
    let Some((division, of_script)) = found else { return saved.map_or(Ok(None), |_| Err(misfit())) };

    let mut digest = Digest(of_script);
    digest.bytes(env!("CARGO_PKG_VERSION").as_bytes()).number(context.uses_rules.into());
    digest.bytes(dealing.map_or("", |dealing| &dealing.path).as_bytes()).number(parts).number(division.digest);
    // A script that draws nothing needs no seed, and then each process has another.
    digest.number(if whole.is_random || session.has_drawn() { context.seed } else { 0 });
    for phase in phases.all() {
        digest.number(phase.position).number(phase.ranks);
    }
    digest.number(history.digest());
    let session = session.clone();
    let team = Team::new(board, parts, digest.0, context.epoch, Arc::new(move |warning| session.warn(warning)));
    Ok(Some(Splitting { division, parts, team: Arc::new(team) }))
}
