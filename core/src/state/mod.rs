//! The containers that operators keep their state in. All of them can be saved, so operators write no serialisation.

mod chains;
mod keys;
mod rows;
mod strings;
mod timers;

pub use chains::Chains;
pub use keys::{Key, KeyColumns, SlotTable};
pub use rows::RowStore;
use serde::{Serialize, de::DeserializeOwned};
pub use timers::Timers;

use crate::{Error, Result};

pub trait State {
    fn save(&self) -> Result<Vec<u8>>;
    fn restore(&mut self, saved: &[u8]) -> Result<()>;
}

impl<T: Serialize + DeserializeOwned> State for T {
    fn save(&self) -> Result<Vec<u8>> {
        postcard::to_vec(self).map_err(Error::new)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        *self = postcard::from_bytes_exact(saved).map_err(Error::new)?;
        Ok(())
    }
}

/// Lengthens state that is indexed by slot or by row.
#[inline]
pub fn grow<T: Clone>(values: &mut Vec<T>, len: usize, fresh: T) {
    if values.len() < len {
        values.resize(len, fresh);
    }
}
