//! The state of the tasks extension. `task_methods` has its methods.

mod slot;
mod table;
mod task;

pub use slot::{TaskSlot, ask};
pub use table::Tasks;
pub use task::{Ending, Task};
