//! What a state says of the script, its parameters and its data, and whether a run may go on from it.
//!
//! `facts` digests the script and the parameters, and `saving` fingerprints the data. `resuming` holds a state against
//! this run, in which `moves` finds the paths that have changed. `partial` digests a pipeline without what a
//! resume may change.

mod facts;
mod moves;
mod partial;
mod resuming;
mod saving;

pub use partial::LeftOut;
pub(super) use saving::Fingerprinted;
pub use saving::NamedData;
