//! The containers that operators keep their state in. All of them can be saved, so operators write no serialisation.

mod chains;
mod keys;
mod queue;
mod rows;
mod strings;
mod timers;

pub use chains::Chains;
pub use keys::{Key, KeyColumns, SlotTable};
pub use millrace_kernels::grow;
pub use queue::{Queue, RowQueue, TimeQueue};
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
