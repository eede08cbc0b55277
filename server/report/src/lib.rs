//! Words and layouts for figures and findings, shared by the editors and the command line.

#![forbid(unsafe_code)]

pub mod accounts;
pub mod annotated;
mod axis;
pub mod before;
pub mod cell;
pub mod comparison;
pub mod coverage;
pub mod ending;
pub mod fit;
pub mod hint;
pub mod hover;
pub mod html;
pub mod json;
pub mod name;
pub mod needed_sources;
pub mod peak;
pub mod places;
pub mod process;
pub mod relevance;
pub mod run_status;
pub mod sarif;
pub mod simulation;
pub mod terminal;
pub mod text;
pub mod view;
