//! What a state says of the script, its parameters and its data, and whether a run may go on from it.
//!
//! `facts` digests the script and the parameters, and `saving` fingerprints the data. `resuming` holds a state against
//! this run, in which `moves` finds the paths that have changed.

mod facts;
mod moves;
mod resuming;
mod saving;

pub(super) use saving::Fingerprinted;
pub use saving::NamedData;
