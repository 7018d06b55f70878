//! What the plugin API makes of a function, as a client sees it.

use serde_json::{Value, json};

use crate::support::{Home, REVISIONS, assert_mentions, eventually, text};

#[test]
fn the_spec_comes_from_types_and_doc_comments() {
    let order = Home::with(&["sampler"]).serve().listed("tools", "order");
    assert_eq!(order["title"], "Order");
    assert_eq!(
        order["description"],
        "Places an order.\n\nReturns what it was given."
    );
    assert_eq!(
        order["annotations"],
        json!({ "destructiveHint": true, "idempotentHint": false })
    );
    assert_eq!(order["inputSchema"]["required"], json!(["count"]));
    let properties = &order["inputSchema"]["properties"];
    let count =
        json!({ "description": "How many.", "type": "integer", "minimum": 1, "maximum": u32::MAX });
    assert_eq!(properties["count"], count);
    assert_eq!(
        properties["gift"],
        json!({ "type": "boolean", "default": false })
    );
    assert_eq!(
        properties["note"],
        json!({ "type": "string", "default": "none" })
    );
    assert_eq!(properties["items"]["items"], json!({ "type": "string" }));
    assert_eq!(properties["tags"]["uniqueItems"], true);
    assert_eq!(
        properties["stock"]["additionalProperties"],
        json!({ "type": "integer" })
    );
    assert_eq!(
        properties["shipTo"]["properties"]["city"]["description"],
        "Where it goes."
    );
    assert_mentions(&properties["size"].to_string(), &["small", "Needs a van."]);
}

#[test]
fn arguments_arrive_typed_and_defaults_fill_the_rest() {
    let home = Home::with(&["sampler"]);
    let arguments = json!({
        "count": 2, "price": 0.1, "size": "large", "tags": ["b", "a"], "stock": { "x": i64::MIN },
        "shipTo": { "city": "Köln" }, "type": [null],
    });
    let expected = json!({
        "count": 2, "price": 0.1, "gift": false, "note": "none", "retries": 3, "size": "large", "items": [],
        "tags": ["a", "b"], "stock": { "x": i64::MIN }, "address": { "city": "Köln", "floor": null }, "type": [null],
    });
    let mut client = home.serve();
    assert_eq!(
        client.call("order", arguments)["structuredContent"],
        expected
    );
    let loose = json!({ "count": 1.0, "price": 1.05, "note": "\"1.0", "size": null, "retries": null, "shipTo": { "city": "A", "floor": null } });
    let given = client.call("order", loose)["structuredContent"].take();
    assert_eq!(
        json!([
            given["count"],
            given["price"],
            given["note"],
            given["retries"]
        ]),
        json!([1, 1.05, "\"1.0", 3])
    );
}

#[test]
fn a_violation_names_the_argument_and_what_was_expected() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    for (arguments, expected) in [
        (json!({}), &["`count` is required"][..]),
        (json!({ "count": "many" }), &["`count`", "integer"]),
        (json!({ "count": null }), &["`count` is required"]),
        (
            json!({ "count": 1, "stock": { "x": null } }),
            &["`stock.x`", "integer"],
        ),
        (json!({ "count": 0 }), &["`count`", "minimum of 1"]),
        (
            json!({ "count": 1, "size": "huge" }),
            &["`size`", "small", "large"],
        ),
        (
            json!({ "count": 1, "items": ["a", {}] }),
            &["`items[1]`", "string"],
        ),
        (
            json!({ "count": 1, "shipTo": { "floor": 300 } }),
            &["`shipTo.city` is required", "`shipTo.floor`", "255"],
        ),
        (
            json!({ "count": 1, "gifts": true }),
            &["`gifts` is not in the schema"],
        ),
        (
            json!({ "count": 1, "stock": { "x": u64::MAX } }),
            &["`stock.x`", "i64"],
        ),
    ] {
        assert_mentions(&client.error("order", arguments), expected);
    }
}

#[test]
fn a_violation_in_a_tagged_enum_speaks_of_the_variant_that_was_meant() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    assert_mentions(
        &client.error("area", json!({ "shape": { "kind": "ring" } })),
        &["`shape.kind`", "square", "oblong"],
    );
    let message = client.error("area", json!({ "shape": { "kind": "square" } }));
    assert_eq!(
        message,
        "Invalid arguments for `area`: `shape.side` is required."
    );
    let square = json!({ "kind": "square", "side": 2 });
    assert_eq!(
        client.text("area", json!({ "shape": square, "factor": 3 })),
        "12"
    );
    assert_mentions(
        &client.error("area", json!({ "shape": square, "factr": 3 })),
        &["`factr` is not in the schema"],
    );
}

#[test]
fn each_kind_of_return_value_has_its_result() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    let article = client.call("article", json!({}));
    assert_eq!(
        (text(&article), &article["structuredContent"]),
        (
            r#"{"content":"words"}"#.into(),
            &json!({ "content": "words" })
        )
    );
    assert_eq!(
        client.listed("tools", "article")["outputSchema"]["required"],
        json!(["content"])
    );

    assert_eq!(
        client.call("point", json!({ "x": "4" }))["structuredContent"],
        json!({ "x": 4 })
    );
    assert_eq!(client.listed("tools", "point").get("outputSchema"), None);
    assert_eq!(
        client.error("point", json!({ "x": "four" })),
        "invalid digit found in string"
    );

    let number = client.call("waiting", json!({}));
    assert_eq!(
        (text(&number), number.get("structuredContent")),
        ("0".into(), None)
    );
    assert_eq!(client.text("do-nothing", json!({})), "Done.");
}

#[test]
fn a_revision_gets_only_the_shapes_that_it_has() {
    let home = Home::with(&["sampler"]);
    for revision in REVISIONS {
        let mut client = home.serve_in(revision);
        let (has_audio, has_structure) = (revision >= "2025-03-26", revision >= "2025-06-18");
        let blocks = client.call("blocks", json!({}))["content"].take();
        let kinds: Vec<&Value> = blocks
            .as_array()
            .unwrap()
            .iter()
            .map(|block| &block["type"])
            .collect();
        let (audio, link) = (
            if has_audio { "audio" } else { "text" },
            if has_structure {
                "resource_link"
            } else {
                "text"
            },
        );
        assert_eq!(
            kinds,
            ["text", "image", audio, "resource", "resource", link]
        );
        assert_eq!(
            (&blocks[1]["data"], &blocks[4]["resource"]["blob"]),
            (&json!("AQID"), &json!("BwgJ"))
        );
        assert_eq!(
            client
                .call("article", json!({}))
                .get("structuredContent")
                .is_some(),
            has_structure
        );
        assert_eq!(
            client
                .listed("tools", "article")
                .get("outputSchema")
                .is_some(),
            has_structure
        );
    }
}

#[test]
fn a_plain_map_is_text_an_error_or_data() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    for map in [
        json!({ "content": "hi" }),
        json!({ "content": "hi", "error": false }),
        json!({ "content": "hi", "error": "false" }),
    ] {
        assert_eq!(client.text("mirror", map), "hi");
    }
    for map in [
        json!({ "content": "no", "error": true }),
        json!({ "content": "no", "error": "true" }),
        json!({ "error": "no" }),
    ] {
        assert_eq!(client.error("mirror", map), "no");
    }
    assert_eq!(
        client.error("mirror", json!({ "content": "half", "error": "disk full" })),
        "disk full\nhalf"
    );
    for map in [
        json!({}),
        json!({ "content": 1 }),
        json!({ "content": "hi", "error": true, "more": 1 }),
    ] {
        let result = client.call("mirror", map.clone());
        assert_eq!(
            (&result["structuredContent"], &result["isError"]),
            (&map, &json!(false))
        );
    }
}

#[test]
fn a_panic_is_a_tool_error() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    assert_mentions(
        &client.error("panic_with", json!({ "message": "oh no" })),
        &["panicked", "oh no"],
    );
    assert_eq!(client.text("text_of", json!({ "length": 2 })), "xx");
}

#[test]
fn calls_run_concurrently() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    client.send_call("meet", json!({}));
    client.send_call("meet", json!({}));
    assert_eq!(
        [
            text(&client.receive()["result"]),
            text(&client.receive()["result"])
        ],
        ["met, and not cancelled"; 2]
    );
}

#[test]
fn a_cancelled_call_stops_and_gets_no_reply() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    let id = client.send_call("wait", json!({}));
    eventually("the call runs", || client.text("waiting", json!({})) == "1");
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("the call stops", || {
        client.text("waiting", json!({})) == "0"
    });
    client.finish();
}

#[test]
fn a_call_past_its_deadline_names_the_key() {
    let home = Home::with(&["sampler"]);
    for key in ["limits.call_timeout", "plugins.sampler.timeout"] {
        let mut client = home.write("zmcp.toml", format!("{key} = '200ms'")).serve();
        assert_mentions(
            &client.error("wait", json!({})),
            &["timed out", "200ms", key],
        );
    }
}

#[test]
fn a_result_past_the_limit_names_the_key() {
    let home = Home::with(&["sampler"]);
    let mut client = home
        .write("zmcp.toml", "limits.message_size = '64KiB'")
        .serve();
    for length in [65_500, 100_000] {
        assert_mentions(
            &client.error("text_of", json!({ "length": length })),
            &["64 KiB", "limits.message_size"],
        );
    }
    assert_eq!(
        client.text("text_of", json!({ "length": 65_000 })).len(),
        65_000
    );
}

#[test]
fn a_plugin_gets_its_settings_and_a_data_folder() {
    let home = Home::with(&["sampler"]);
    home.write(
        "zmcp.toml",
        "[plugins.sampler.settings]\nsince = 2026-01-02\nlist = [1, 'a']",
    );
    let settings = home.serve().text("settings", json!({}));
    assert_eq!(settings, r#"{"list":[1,"a"],"since":"2026-01-02"}"#);
    if cfg!(target_os = "linux") {
        let saved = home.data("sampler/settings.json");
        assert_eq!(std::fs::read_to_string(saved).unwrap(), settings);
    }
}

#[test]
fn a_key_that_is_given_twice_is_refused_wherever_it_is() {
    let home = Home::with(&["handwritten"]);
    let mut client = home
        .configure(&["[tools.wrapped]\nfrom = 'handwritten.nullable'"])
        .serve();
    assert_mentions(
        &home.run(&["call", "wrapped", "count=1", "count=2"]).error(),
        &["`count` is given twice"],
    );
    for (tool, arguments, key) in [
        ("tree", r#"{"root":{"size":"unchecked","size":1}}"#, "size"),
        (
            "tree",
            r#"{"root":{"children":[{"code":1,"c\u006fde":"a"}]}}"#,
            "code",
        ),
        (
            "tree",
            r#"{"root":"{\"size\":\"unchecked\",\"size\":1}"}"#,
            "size",
        ),
        ("wrapped", r#"{"due":1,"due":null}"#, "due"),
    ] {
        let message = client.message(
            "tools/call",
            json!({ "name": tool, "arguments": "ARGUMENTS" }),
        );
        client.send_line(message.to_string().replace("\"ARGUMENTS\"", arguments));
        let result = &client.receive()["result"];
        assert_eq!(result["isError"], true);
        assert_mentions(
            &result.to_string(),
            &[&format!("the key `{key}` is a duplicate")],
        );
    }
}
