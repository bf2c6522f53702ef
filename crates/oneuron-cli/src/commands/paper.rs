//! `oneuron paper`.

use oneuron::Runner;

use crate::Outcome;
use crate::failure::Result;
use crate::output::remark;
use crate::pictures::Pictures;

#[derive(clap::Args)]
#[command(after_help = "With neither option, the figures go into the folder `figures`.")]
pub(crate) struct Arguments {
    #[command(flatten)]
    pictures: Pictures,
}

impl Arguments {
    pub fn run(mut self, runner: &Runner) -> Result<Outcome> {
        if !self.pictures.are_wanted() {
            self.pictures.figures = Some("figures".into());
        }
        self.pictures.save(&oneuron_report::paper_report(runner)?)?;
        for path in [self.pictures.report, self.pictures.figures].into_iter().flatten() {
            remark(&format!("Wrote Figures 1 to 4 to {}.", path.display()));
        }
        Ok(Outcome::Done)
    }
}
