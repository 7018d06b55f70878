//! Compiles lists of system calls into seccomp filters.

use std::{collections::BTreeMap, env::consts::ARCH};

use libc::c_long;
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// A condition on the low 32 bits of an argument: its index, the comparison and the value to
/// compare with.
pub type Condition = (u8, SeccompCmpOp, i32);

/// A set of system calls. A call is in it if all the conditions of any one of its entries hold.
#[derive(Default)]
pub struct Calls(Vec<(c_long, Vec<Condition>)>);

/// The condition that an argument has all of these bits.
pub fn has_bits(argument: u8, bits: i32) -> Condition {
    (argument, SeccompCmpOp::MaskedEq(bits as u64), bits)
}

/// The condition that an argument has none of these bits.
pub fn lacks_bits(argument: u8, bits: i32) -> Condition {
    (argument, SeccompCmpOp::MaskedEq(bits as u64), 0)
}

impl Calls {
    pub fn add(&mut self, calls: &[c_long]) {
        self.add_if(calls, &[]);
    }

    pub fn add_if(&mut self, calls: &[c_long], conditions: &[Condition]) {
        (self.0).extend(calls.iter().map(|&call| (call, conditions.to_vec())));
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns a filter that gives `verdict`, a `SECCOMP_RET_` value, for these calls and allows
    /// all others.
    pub fn compile(&self, verdict: u32) -> Result<BpfProgram, Error> {
        let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
        for (call, conditions) in self.0.iter().filter(|entry| !entry.1.is_empty()) {
            let conditions = conditions.iter().map(|(index, comparison, value)| {
                let (length, value) = (SeccompCmpArgLen::Dword, u64::from(*value as u32));
                SeccompCondition::new(*index, length, comparison.clone(), value)
            });
            let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
            rules.entry(*call).or_default().push(rule);
        }
        // An entry with no conditions covers the call's other entries.
        let whole = self.0.iter().filter(|entry| entry.1.is_empty());
        rules.extend(whole.map(|(call, _)| (*call, Vec::new())));

        // seccompiler has no action for user notification, so compile another and replace it.
        let (placeholder, other) = (SeccompAction::Log, SeccompAction::Allow);
        let mut program: BpfProgram =
            SeccompFilter::new(rules, other, placeholder, ARCH.try_into()?)?.try_into()?;
        for instruction in &mut program {
            if u32::from(instruction.code) == libc::BPF_RET
                && instruction.k == libc::SECCOMP_RET_LOG
            {
                instruction.k = verdict;
            }
        }
        Ok(program)
    }
}

/// Returns a filter in which `second` judges the calls that `first` allows. Installing one filter
/// takes the kernel much less time than installing two.
pub fn chain(mut first: BpfProgram, second: BpfProgram) -> BpfProgram {
    for (remaining, instruction) in first.iter_mut().rev().enumerate() {
        if u32::from(instruction.code) == libc::BPF_RET && instruction.k == libc::SECCOMP_RET_ALLOW
        {
            instruction.code = (libc::BPF_JMP | libc::BPF_JA) as u16;
            instruction.k = remaining as u32;
        }
    }
    first.extend(second);
    first
}
