//! Images whose pixels are positions in a list of colours.

use super::{Kind, Picture};
use crate::error::{Culprit, Result, ensure, fault};
use crate::tensor::Dense;

/// What the pixels of a file with a palette are to be.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub enum Palette {
    /// Its colours; but their brightness is refused, since class ids are likelier to be meant.
    #[default]
    Unstated,
    Colors,
    Indices,
}

impl Palette {
    /// Refuses to make so many `channels` of a picture where that may not be what was meant.
    pub(super) fn check(self, picture: &Picture, channels: usize) -> Result<()> {
        if self == Palette::Unstated && picture.kind == Kind::FromPalette && channels == 1 {
            let error = fault!(
                "this image has a palette of colours, so its one channel could be their numbers or their brightness";
                "pass `palette=\"indices\"` for a mask's class ids, or `palette=\"colors\"` for brightness"
            );
            return Err(error.blaming(Culprit::Script));
        }
        ensure!(
            self != Palette::Indices || picture.channels <= 2,
            "this image has colours, and no palette to give the indices of"; "leave out `palette=`"
        );
        Ok(())
    }

    /// The picture of `indices`, which has one channel. An index past the end of `colors` is black.
    pub(super) fn picture<const CHANNELS: usize>(self, indices: Dense, colors: &[[u8; CHANNELS]]) -> Picture {
        if self == Palette::Indices {
            return Picture::of(indices);
        }
        let color = |index: usize| colors.get(index).copied().unwrap_or([0; CHANNELS]);
        let pixels: Vec<_> = match indices.bytes().len() == indices.size() {
            true => indices.bytes().iter().map(|&index| color(index.into())).collect(),
            false => indices.ints().iter().map(|&index| color(index as usize)).collect(),
        };
        let shape = [indices.shape()[0], indices.shape()[1], CHANNELS];
        Picture { kind: kind_of(colors), ..Picture::of(Dense::new(&shape, pixels.into_flattened())) }
    }
}

/// The kind of a picture that was looked up in `colors`, each of which begins with red, green and blue.
pub(super) fn kind_of<const CHANNELS: usize>(colors: &[[u8; CHANNELS]]) -> Kind {
    let is_grey = colors.iter().all(|color| color[0] == color[1] && color[1] == color[2]);
    if is_grey { Kind::Colors } else { Kind::FromPalette }
}
