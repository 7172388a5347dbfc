use crate::{Error, Result};

const MIB: usize = 1 << 20;

/// What millrace refuses to go past. Each can be raised.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of state and reorder buffers.
    pub memory: usize,
    /// Bytes of one record.
    pub record: usize,
    /// Bytes of a model file.
    pub model: usize,
    /// Bytes of one block of a compressed file, once decompressed.
    pub block: usize,
    /// Depth of JSON and XML.
    pub nesting: usize,
    /// Depth of an expression.
    pub expression: usize,
    /// Depth of `insert into` from one event.
    pub derivation: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: usize::MAX,
            record: 16 * MIB,
            model: 8 * MIB,
            block: 256 * MIB,
            nesting: 64,
            expression: 256,
            derivation: 1000,
        }
    }
}

impl Limits {
    pub fn set(&mut self, name: &str, value: usize) -> Result<()> {
        let limits = [
            ("record", &mut self.record),
            ("model", &mut self.model),
            ("block", &mut self.block),
            ("nesting", &mut self.nesting),
            ("expression", &mut self.expression),
            ("derivation", &mut self.derivation),
        ];
        match limits.iter().position(|(known, _)| *known == name) {
            Some(index) => *limits[index].1 = value,
            None => return Err(Error::unknown("limit", name, limits.map(|(known, _)| known))),
        }
        Ok(())
    }

    /// Fails if `bytes`, most of which `holder` holds, are over the memory limit.
    pub fn check_memory(&self, bytes: usize, holder: &str) -> Result<()> {
        if bytes > self.memory {
            let limit = self.memory as f64 / MIB as f64;
            crate::bail!(
                "memory is over the limit of {limit:.1} MiB, and {holder} holds the most; bound it, or raise --memory"
            );
        }
        Ok(())
    }

    /// The stack that a thread needs to parse and evaluate the deepest input allowed.
    pub fn stack_bytes(&self) -> usize {
        (self.expression.saturating_add(self.nesting)).saturating_mul(128 * 1024).clamp(16 * MIB, 1024 * MIB)
    }
}
