//! Lags and rolling statistics.

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::ops::history::{Lag, Rolling, Statistic};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "lag(x, n=1)",
        doc: "The value `n` places earlier in a vector or a ragged row, or later if `n` is negative; missing where there is none.",
        example: "lag([3, 1, 4])",
        run: |call| {
            let op = Lag(call.arg("n")?);
            call.run_one(op, &["x"])
        },
    },
    Builtin {
        signature: r#"rolling.mean(x, window, times=none, closed="right", min_count=none)"#,
        doc: "The mean of the last `window` values, or with `times` of those within `window` of each; `closed=\"left\"` looks only at earlier ones.",
        example: "rolling.mean([3, 1, none, 4, 2], 3, min_count=1)",
        run: |call| rolling(call, Statistic::Mean),
    },
    Builtin {
        signature: r#"rolling.sum(x, window, times=none, closed="right", min_count=none)"#,
        doc: "The sum of each window, which is as in `rolling.mean`.",
        example: "rolling.sum([3, 1, none, 4, 2], 3, min_count=1)",
        run: |call| rolling(call, Statistic::Sum),
    },
    Builtin {
        signature: r#"rolling.std(x, window, times=none, closed="right", min_count=none)"#,
        doc: "The sample standard deviation of each window.",
        example: "rolling.std([3, 1, none, 4, 2], 3, min_count=1)",
        run: |call| rolling(call, Statistic::Std),
    },
    Builtin {
        signature: r#"rolling.min(x, window, times=none, closed="right", min_count=none)"#,
        doc: "The least value of each window.",
        example: "rolling.min([3, 1, none, 4, 2], 3, min_count=1)",
        run: |call| rolling(call, Statistic::Min),
    },
    Builtin {
        signature: r#"rolling.max(x, window, times=none, closed="right", min_count=none)"#,
        doc: "The greatest value of each window.",
        example: "rolling.max([3, 1, none, 4, 2], 3, min_count=1)",
        run: |call| rolling(call, Statistic::Max),
    },
    Builtin {
        signature: r#"rolling.count(x, window, times=none, closed="right", min_count=0)"#,
        doc: "How many values of each window aren't missing.",
        example: "rolling.count([3, 1, none, 4, 2], 3)",
        run: |call| rolling(call, Statistic::Count),
    },
];

fn rolling(call: &mut Call, statistic: Statistic) -> Result<Value> {
    let ends = [("right", [false, true]), ("left", [true, false]), ("both", [true, true]), ("neither", [false, false])];
    let closed = call.choice("closed", &ends)?;
    let window = call.untyped("window")?;
    let has_times = call.has("times");
    ensure!(
        has_times || window.dtype().is_integer(), "without `times`, a window is a count of values";
        "pass the time of each value as `times=`"
    );
    let whole = if has_times { usize::from(statistic != Statistic::Sum) } else { call.positive("window")? };
    let min_count = call.arg::<Option<usize>>("min_count")?.unwrap_or(whole);
    let op = Rolling { statistic, window: window.require_known()?.flat_values().clone(), closed, min_count };
    call.run_one(op, if has_times { &["x", "times"] } else { &["x"] })
}
