//! Shows tools that are made from the settings, by giving read-only access to a SQLite database.
//!
//! Run `zmcp add plugins/examples/sqlite`, put this in `zmcp.toml`, and try
//! `zmcp call query sql='SELECT 1'`:
//!
//! ```toml
//! [plugins.sqlite.settings]
//! folder = "~/shop"
//! file = "shop.db"
//! ```

use std::{
    collections::HashSet,
    error::Error,
    path::{Path, PathBuf},
};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization, Authorization::*};
use rusqlite::{Connection, OpenFlags, types::ValueRef};
use zmcp_plugin_api::{Context, Map, Setting, Settings, Tool, Value, json, plugin, tool};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Config {
    /// The folder of the database. SQLite keeps recent commits in other files beside it.
    folder: PathBuf,
    /// The database's file name.
    #[schemars(length(min = 1))]
    file: String,
}

/// Runs one read-only SQLite statement. The table `sqlite_schema` describes the database.
#[tool(read_only)]
fn query(
    /// The statement, such as a SELECT.
    sql: String,
    /// The most rows to return.
    #[arg(default = 100)]
    #[schemars(range(min = 1, max = 1000))]
    limit: usize,
    context: &Context,
) -> Result<Map> {
    let connection = open(context)?;
    let hint = |error| format!("{error}. Send one SELECT; `sqlite_schema` lists the tables.");
    let mut statement = connection.prepare(&sql).map_err(hint)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err("the database is read-only; send one statement that returns rows".into());
    }
    let columns: Vec<String> = statement.column_names().map(String::from).collect();
    let rows = statement.query_map([], |row| {
        let cells = (0..columns.len()).map(|index| row.get_ref(index).map(to_json));
        cells.collect()
    })?;
    let mut rows: Vec<Value> = rows.take(limit + 1).collect::<Result<_, _>>()?;
    let truncated = rows.len() > limit;
    rows.truncate(limit);
    let result = json!({ "columns": columns, "rows": rows, "truncated": truncated });
    Ok(serde::Deserialize::deserialize(result)?)
}

fn table_tools(context: &Context) -> Result<Vec<Tool>> {
    let connection = open(context)?;
    let sql = "SELECT name FROM pragma_table_list
        WHERE type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*' ORDER BY name";
    let (mut tools, mut names) = (Vec::new(), HashSet::new());
    for table in connection.prepare(sql)?.query_map([], |row| row.get(0))? {
        let table: String = table?;
        // A tool's name allows few characters, so two tables can end up wanting the same one.
        let stem = table.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut name = format!("rows_{stem:.48}");
        while !names.insert(name.clone()) {
            name = format!("{name:.53}_{}", names.len());
        }
        let table = quote(&table);
        let spec = json!({
            "name": name,
            "description": format!("Returns the first rows of the table {table}."),
            "annotations": { "readOnlyHint": true },
            "inputSchema": { "type": "object", "additionalProperties": false, "properties": {
                "order_by": { "type": "string", "description": "The column to sort by." },
                "limit": { "type": "integer", "minimum": 1, "maximum": 1000, "default": 100 },
            } },
        });
        tools.push(Tool::plain_with_context(spec, move |arguments, context| {
            let mut sql = format!("SELECT * FROM {table}");
            if let Some(column) = arguments.get("order_by").and_then(Value::as_str) {
                // Without its table, SQLite would take an unknown column's name as a string.
                sql += &format!(" ORDER BY {table}.{}", quote(column));
            }
            let limit = arguments.get("limit").and_then(Value::as_u64);
            query(sql, limit.unwrap_or(100) as usize, context).unwrap_or_else(|error| {
                Map::from_iter([("error".into(), error.to_string().into())])
            })
        }));
    }
    Ok(tools)
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => format!("<{} bytes; select them with hex()>", bytes.len()).into(),
    }
}

fn open(context: &Context) -> Result<Connection> {
    let Config { folder, file } = context.settings()?;
    let path = folder.join(file).display().to_string();
    // The sandbox stops a reader from creating the WAL files. Without them the main file is
    // complete, but an immutable connection never sees later commits, so each call opens its own.
    let has = |suffix| Path::new(&format!("{path}-{suffix}")).exists();
    let is_in_use = has("wal") || has("journal");
    let options = if is_in_use { "mode=ro" } else { "immutable=1" };
    let path = path.replace('%', "%25").replace('?', "%3f");
    let uri = format!("file:{}?{options}", path.replace('#', "%23"));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let hint = |error| format!("{error}; check the settings `folder` and `file`");
    let mut connection = Connection::open_with_flags(uri, flags).map_err(hint)?;
    // SQLite opens the WAL files only at the first read.
    connection.prepare("PRAGMA table_list").map_err(hint)?;
    connection.authorizer(Some(authorize))?;
    let context = context.clone();
    connection.progress_handler(10_000, Some(move || context.is_cancelled()))?;
    Ok(connection)
}

// SQLite counts ATTACH as read-only, and also pragmas that change the whole process.
fn authorize(request: AuthContext) -> Authorization {
    let safe = ["table_list", "table_info", "index_list", "data_version"];
    let is_safe = |name: &str| safe.iter().any(|safe| safe.eq_ignore_ascii_case(name));
    match request.action {
        AuthAction::Pragma { pragma_name, .. } if !is_safe(pragma_name) => Deny,
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Deny,
        _ => Allow,
    }
}

plugin!(
    tools = [query],
    tools_from = table_tools,
    settings = Settings::of::<Config>().with(Setting::named("folder").readable()),
);

#[test]
fn it_reads_odd_names_and_changes_nothing() {
    let plugin = zmcp_plugin_api::TestPlugin::load();
    let path = plugin.data_dir().join("test.db");
    let sql = r#"CREATE TABLE "a""b" AS SELECT 'x' AS "c d"; PRAGMA journal_mode = WAL"#;
    Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    let settings = json!({ "folder": plugin.data_dir(), "file": "test.db" });
    let plugin = plugin.with_settings(settings);
    let result = plugin.call("rows_a_b", json!({ "order_by": "c d" }));
    assert_eq!(result.unwrap()["rows"], json!([["x"]]));
    for sql in [r#"DELETE FROM "a""b""#, "ATTACH ':memory:' AS other"] {
        assert!(plugin.call("query", json!({ "sql": sql })).is_err());
    }
}
