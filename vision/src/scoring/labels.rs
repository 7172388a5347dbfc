//! The names of a model's classes.

use millrace_core::registry::Arguments;
use millrace_core::{Error, Result};
use millrace_infer::Signature;

const COCO: &str = "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,\
    parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,tie,suitcase,\
    frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,\
    wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,\
    couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,\
    refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush";

#[derive(Default)]
pub struct Labels(pub Vec<String>);

impl Labels {
    pub fn listed(list: &str) -> Self {
        Self(list.split(',').map(|name| name.trim().into()).collect())
    }

    pub fn coco() -> Self {
        Self::listed(COCO)
    }

    /// Those of the parameter `labels`, or else of the model's metadata, where Ultralytics puts them. There may be none.
    pub fn new(arguments: &Arguments, signature: &Signature) -> Result<Self> {
        match arguments.text("labels") {
            Some("coco") => Ok(Self::coco()),
            Some(file) if [".txt", ".names"].iter().any(|suffix| file.to_lowercase().ends_with(suffix)) => {
                let path = super::located(arguments, file);
                let text = std::fs::read_to_string(&path)
                    .map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
                Ok(Self(
                    text.trim_start_matches('\u{feff}')
                        .lines()
                        .map(str::trim)
                        .filter(|name| !name.is_empty())
                        .map(String::from)
                        .collect(),
                ))
            }
            Some(list) => Ok(Self::listed(list)),
            None => {
                let (entry, names) = (
                    regex::Regex::new(r#"\d+"?\s*:\s*(?:'([^']*)'|"([^"]*)")"#).map_err(Error::new)?,
                    signature.metadata.get("names"),
                );
                Ok(Self(
                    entry
                        .captures_iter(names.map_or("", |names| names))
                        .map(|found| found.extract::<1>().1[0].into())
                        .collect(),
                ))
            }
        }
    }

    /// A class with no name has its number.
    pub fn of(&self, class: usize) -> String {
        self.0.get(class).cloned().unwrap_or_else(|| class.to_string())
    }
}
