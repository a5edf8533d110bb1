//! Reading Parquet.

use crate::interp::Builtin;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_parquet(path, columns=none, defaults={}, dtypes={})",
    doc: "A dataset of the rows of Parquet files, as records; only the `columns` asked for are read.",
    example: r#"read_parquet("data/harvest.parquet", columns=["crop", "weights"])"#,
    #[cfg(feature = "parquet")]
    run: |call| {
        let stage = read_parquet(call);
        call.source(stage, crate::plan::ElementSpec::UNKNOWN)
    },
    #[cfg(not(feature = "parquet"))]
    run: |_| Err(crate::formats::parquet::absent()),
}];

#[cfg(feature = "parquet")]
fn read_parquet(call: &mut crate::interp::Call) -> crate::error::Result<crate::plan::Stage> {
    use super::reading::{defaults, name_list, settings, table};
    use crate::formats::parquet::{Options, Parquet};

    let wanted = name_list(call, "columns")?;
    let (defaults, dtypes) = (defaults(call)?, settings(call, "dtypes", |dtype| dtype)?);
    table(call, wanted, |files, columns| Parquet::infer(files, Options { columns, defaults, dtypes }))
}
