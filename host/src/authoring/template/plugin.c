#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "zmcp_plugin.h"

#define JSON(...) #__VA_ARGS__

/* Files, the network, environment variables and programs must be declared, as in
 * "needs": {"read": ["~/Documents"], "network": ["api.example.com"]}. */
static const char SPEC[] = JSON({"spec": {
    "name": "PLUGIN_NAME",
    "version": "0.1.0",
    "tools": [{
        "name": "PLUGIN_NAME",
        "description": "Counts the words in a text.",
        "inputSchema": {
            "type": "object",
            "properties": {"text": {"type": "string", "description": "The text to count."}},
            "required": ["text"],
            "additionalProperties": false
        },
        "annotations": {"readOnlyHint": true}
    }],
    "needs": {}
}});

/* Returns the reply {"KIND": "TEXT"}. The kind is "text" for a result, or "failed" for an error. */
static char *reply(zmcp_host host, const char *kind, const char *text) {
    char *quoted = host.json_quote(text);
    size_t size = strlen(kind) + strlen(quoted) + sizeof "{\"\":}";
    char *json = malloc(size);
    if (json) {
        snprintf(json, size, "{\"%s\":%s}", kind, quoted);
    }
    host.release(quoted);
    return json;
}

static char *count_words(const char *request, zmcp_host host) {
    char *text = host.json_get(request, "/arguments/text");
    if (!text) {
        return reply(host, "failed", "The text must not have a NUL character.");
    }
    size_t words = 0;
    for (size_t at = 0; text[at]; at++) {
        int follows_space = at == 0 || isspace((unsigned char)text[at - 1]);
        words += follows_space && !isspace((unsigned char)text[at]);
    }
    host.release(text);

    char count[32];
    snprintf(count, sizeof count, "%zu", words);
    return reply(host, "text", count);
}

uint32_t zmcp_abi_version(void) {
    return ZMCP_ABI_VERSION;
}

char *zmcp_describe(void) {
    return strdup(SPEC);
}

/* This runs on several threads at once. */
char *zmcp_call(zmcp_borrowed request, zmcp_host host) {
    char *name = host.json_get(request, "/name");
    int is_known = name && strcmp(name, "PLUGIN_NAME") == 0;
    host.release(name);
    return is_known ? count_words(request, host) : reply(host, "failed", "There is no such tool.");
}

void zmcp_free(char *json) {
    free(json);
}
