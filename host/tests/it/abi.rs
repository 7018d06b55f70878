//! Pins what compiled plugins depend on. **Where one of these fails, undo the change**: every plugin
//! that users have built would be refused or misread.

use abi_stable::{
    StableAbi,
    library::{AbiHeader, ROOT_MODULE_LOADER_NAME, RootModule},
    type_layout::{TLData, TypeLayout},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use zmcp_plugin_abi::{Host, PluginModuleRef};
use zmcp_plugin_api::wire::{Description, HostRequest, Reply, Request};

fn outline(layout: &TypeLayout) -> String {
    let fields = match layout.data() {
        TLData::Struct { fields } => fields,
        TLData::PrefixType(prefix) => prefix.fields,
        other => panic!("{other:?}"),
    };
    let fields = fields
        .iter()
        .map(|field| match field.function_range().iter().next() {
            Some(function) => {
                let parameters: Vec<&str> = function
                    .param_type_layouts
                    .iter()
                    .map(|layout| layout().name())
                    .collect();
                let output = function
                    .return_type_layout()
                    .map_or("()", |layout| layout().name());
                format!(
                    "{}: fn({}) -> {output}",
                    field.name(),
                    parameters.join(", ")
                )
            }
            None => format!("{}: {}", field.name(), field.layout().name()),
        });
    format!(
        "{} {{ {} }}, {} bytes",
        layout.name(),
        fields.collect::<Vec<_>>().join(", "),
        layout.size()
    )
}

/// The struct of functions that a module reference leads to.
fn module(layout: &'static TypeLayout) -> &'static TypeLayout {
    match layout.data() {
        TLData::PrefixType(_) => layout,
        _ => module(
            layout
                .phantom_fields()
                .iter()
                .chain(layout.get_fields().iter().flat_map(|fields| fields.iter()))
                .next()
                .unwrap()
                .layout(),
        ),
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn the_abi_has_not_changed() {
    assert_eq!(
        outline(module(PluginModuleRef::LAYOUT)),
        "PluginModule { describe: fn() -> RString, call: fn(RStr, Host) -> RString }, 16 bytes"
    );
    assert_eq!(
        outline(Host::LAYOUT),
        "Host { call_id: u64, callback: fn(u64, RStr) -> RString }, 16 bytes"
    );
    assert_eq!(PluginModuleRef::NAME, "zmcp_plugin");
    let (package, version) = Host::LAYOUT.package_and_version();
    assert_eq!(
        (package.as_str(), version.version.as_str()),
        ("zmcp-plugin-abi", "1.0.0")
    );
    assert_eq!(
        (AbiHeader::VALUE.abi_major, AbiHeader::VALUE.abi_minor),
        (0, 11)
    );
    assert_eq!(
        ROOT_MODULE_LOADER_NAME,
        "_1as_0lib_1header_0root_bmodule_bloader"
    );
}

#[test]
fn the_c_header_has_not_changed() {
    let comments = regex::Regex::new(r"(?s)/\*.*?\*/").unwrap();
    let code = comments.replace_all(zmcp_plugin_api::__private::C_HEADER, "");
    let declarations = code
        .lines()
        .map(str::trim)
        .filter(|line| line.ends_with([';', '{']) || line.contains("VERSION"));
    assert_eq!(
        Vec::from_iter(declarations),
        [
            "#define ZMCP_ABI_VERSION 1",
            "extern \"C\" {",
            "typedef const char *zmcp_borrowed;",
            "typedef struct zmcp_host {",
            "uint64_t call_id;",
            "char *(*request)(uint64_t call_id, zmcp_borrowed json);",
            "char *(*json_get)(zmcp_borrowed json, zmcp_borrowed pointer);",
            "char *(*json_quote)(zmcp_borrowed text);",
            "void (*release)(char *text);",
            "} zmcp_host;",
            "ZMCP_EXPORT uint32_t zmcp_abi_version(void);",
            "ZMCP_EXPORT char *zmcp_describe(void);",
            "ZMCP_EXPORT char *zmcp_call(zmcp_borrowed request, zmcp_host host);",
            "ZMCP_EXPORT void zmcp_free(char *reply);",
        ]
    );
}

/// Each line must still be read, and written back with nothing lost. New keys may appear.
#[track_caller]
fn assert_kept<T: Serialize + DeserializeOwned>(lines: &str) {
    for line in lines.trim().lines() {
        assert_covers(
            &serde_json::to_value(serde_json::from_str::<T>(line).expect(line)).unwrap(),
            &serde_json::from_str(line).unwrap(),
        );
    }
}

#[track_caller]
fn assert_covers(now: &Value, pinned: &Value) {
    match pinned {
        Value::Object(members) => members
            .iter()
            .for_each(|(key, value)| assert_covers(&now[key], value)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| assert_covers(&now[index], item)),
        _ => assert_eq!(now, pinned),
    }
}

#[test]
fn the_json_that_crosses_it_has_only_grown() {
    assert_kept::<Description>(
        r#"{"failed":"why"}
        {"spec":{"tools":[1],"prompts":[2],"resources":[3],"resourceTemplates":[4]}}
        {"spec":{"needs":{"read":["a"],"write":["b"],"network":true,"env":["C"],"programs":true}}}
        {"spec":{"needs":{"network":["a.test","*.b.test:443"]}}}
        {"spec":{"needs":{"untrusted_code":true}}}
        {"spec":{"name":"a","version":"1.0.0","hooks":{"describe":true,"stop":true}}}
        {"spec":{"settings":{"schema":1,"rules":{"a":{"access":"read","env":"A","default":"resources"}}}}}
        {"spec":{"settings":{"schema":1,"rules":{"a":{"access":"write","default":"data"}}}}}"#,
    );
    assert_kept::<Reply>(
        r#"{"text":"a"}
        {"data":{"a":1}}
        {"content":[{"type":"text","text":"a"},{"type":"resource_link","uri":"a:b","name":"c"}]}
        {"content":[{"type":"image","data":"AA==","mimeType":"a/b"},{"type":"audio","data":"AA==","mimeType":"a/b"}]}
        {"content":[{"type":"resource","resource":{"uri":"a:b","mimeType":"a/b","blob":"AA=="}}]}
        {"messages":[{"role":"assistant","content":{"type":"text","text":"a"}}]}
        {"blob":"AA=="}
        "notFound"
        {"suggestions":["a"]}
        {"inputRequired":{"requests":{"a":{"method":"roots/list","params":{"b":1}}},"state":2}}
        {"invalidArguments":"why"}
        {"failed":"why"}
        {"panicked":"why"}
        {"unavailable":"why"}"#,
    );
    assert_kept::<HostRequest>(
        r#"{"method":"isCancelled"}
        {"method":"settings"}
        {"method":"dataDir"}
        {"method":"logLevel"}
        {"method":"isolate","job":{"name":"a","arguments":{"b":1},"timeout":{"secs":2,"nanos":3}}}
        {"method":"event","event":{"progress":{"progress":0.5,"total":1.5,"message":"a"}}}
        {"method":"event","event":{"log":{"level":"warning","data":1}}}
        {"method":"event","event":"listsChanged"}
        {"method":"event","event":{"resourceUpdated":{"uri":"a:b"}}}"#,
    );
    for method in [
        "tools/call",
        "prompts/get",
        "prompts/complete",
        "resources/read",
        "resources/complete",
        "isolated/run",
        "plugin/describe",
        "plugin/stop",
    ] {
        let rest = r#""name":"a","arguments":{"b":1},"capabilities":{"c":2},"input":{"responses":{"d":3},"state":4},
"caller":{"id":"e","tenant":"f","scopes":["g"],"claims":{"h":5}}"#;
        let json = format!(r#"{{"method":"{method}",{rest}}}"#);
        let request: Request = serde_json::from_str(&json).unwrap();
        assert_covers(
            &serde_json::to_value(request).unwrap(),
            &serde_json::from_str(&json).unwrap(),
        );
    }
}
