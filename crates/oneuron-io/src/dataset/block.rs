//! Complete rows in memory.

use std::ops::Range;

use oneuron::data::Role;
use oneuron::{Data, Runner};

use super::choice::Choice;
use crate::array::Array;
use crate::design::Design;
use crate::error::Fault;
use crate::formats::npy::Arrays;

pub(super) struct Block {
    inputs: Design,
    target: Array,
    roles: Vec<(Role, Vec<f64>)>,
}

impl Block {
    /// From an array with a decoded column for each that was chosen.
    pub fn new(array: Array, choice: &Choice, runner: &Runner) -> Result<Self, Fault> {
        let (target, roles) = target_and_roles(choice, |k| array.column(k));
        Ok(Self { inputs: Design::new(array, choice.input_fields(), runner)?, target, roles })
    }

    /// From arrays of which the first has the inputs side by side.
    pub fn in_place(arrays: Arrays, inputs: Range<usize>, choice: &Choice) -> Self {
        let (target, roles) = target_and_roles(choice, |k| {
            let (array, j) = arrays.find(choice.wanted[k].place);
            array.column(j)
        });
        Self { inputs: Design::in_place(arrays.into_first(), inputs), target, roles }
    }

    pub fn data(&self) -> oneuron::Result<Data<'_>> {
        let data = Data::new(self.inputs.matrix(), self.target.values())?;
        self.roles.iter().try_fold(data, |data, (role, values)| data.with(*role, values))
    }
}

fn target_and_roles(choice: &Choice, column: impl Fn(usize) -> Array) -> (Array, Vec<(Role, Vec<f64>)>) {
    let values = (choice.inputs + 1..).map(|k| column(k).values().to_vec());
    (column(choice.inputs), choice.roles.iter().copied().zip(values).collect())
}
