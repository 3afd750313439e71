//! The command's own readers.

#[path = "../../src/bin/modefold/files/atomic.rs"]
mod atomic;
#[path = "../../src/bin/modefold/files/guard.rs"]
mod guard;
#[path = "../../src/bin/modefold/files/header.rs"]
mod header;
#[path = "../../src/bin/modefold/files/kind.rs"]
mod kind;
#[path = "../../src/bin/modefold/files/layout.rs"]
mod layout;
#[path = "../../src/bin/modefold/files/missing.rs"]
mod missing;
#[path = "../../src/bin/modefold/files/notices.rs"]
mod notices;
#[path = "../../src/bin/modefold/files/npy_header.rs"]
mod npy_header;
#[path = "../../src/bin/modefold/files/npy_type.rs"]
mod npy_type;
#[path = "../../src/bin/modefold/files/numeric_column.rs"]
mod numeric_column;
#[path = "../../src/bin/modefold/files/parquet/mod.rs"]
mod parquet;
#[path = "../../src/bin/modefold/files/table.rs"]
mod table;
#[path = "../../src/bin/modefold/files/table_file.rs"]
mod table_file;
#[path = "../../src/bin/modefold/files/workbook.rs"]
mod workbook;

pub fn table(bytes: &[u8]) {
    if let Ok(table) = table::Table::parse("t.csv".as_ref(), bytes, &[]) {
        for column in table.columns() {
            table.measurements(column).ok();
            table.numbers(column).ok();
            table.column(table.name(column)).ok();
            table.place(table.rows() - 1, column);
        }
    }
}

pub fn npy_header(mut bytes: &[u8]) {
    npy_header::Header::read(&mut bytes, 1 << 20).ok();
}
