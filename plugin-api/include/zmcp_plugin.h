/* The C interface of a zmcp plugin, version 1. It is frozen: only the JSON that crosses it grows.
 *
 * A plugin is a shared library that defines the four functions at the end of this file. Every
 * string is UTF-8 and ends with a NUL. No function may unwind, or leave by longjmp.
 * "Plugins in C and Go" in zmcp's manual describes the JSON. */
#ifndef ZMCP_PLUGIN_H
#define ZMCP_PLUGIN_H

#include <stdint.h>

#define ZMCP_ABI_VERSION 1

#ifdef _WIN32
#define ZMCP_EXPORT __declspec(dllexport)
#else
#define ZMCP_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A string that is only lent: it is valid until the function that is given it returns. */
typedef const char *zmcp_borrowed;

/* What zmcp does for a plugin. It may be copied, and kept after its call has ended. Each function
 * may be called on any thread and at any time, but not from a signal handler. A string that one of
 * them returns is the plugin's until it gives that to `release`. */
typedef struct zmcp_host {
    uint64_t call_id;

    /* Sends zmcp a JSON request about the call `call_id`, and blocks until it has the JSON reply.
     * That is never NULL. The reply to an unknown request is the JSON `null`. */
    char *(*request)(uint64_t call_id, zmcp_borrowed json);

    /* Returns the value at a JSON Pointer such as "/arguments/text": a string's own text, or any
     * other value as JSON. Returns NULL if the value is missing, null, or a string that has a NUL. */
    char *(*json_get)(zmcp_borrowed json, zmcp_borrowed pointer);

    /* Returns a text as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD. */
    char *(*json_quote)(zmcp_borrowed text);

    /* Frees, once, a string that one of the functions above has returned. NULL is allowed. */
    void (*release)(char *text);
} zmcp_host;

/* Returns ZMCP_ABI_VERSION. It is called once, on any thread, before the other three. */
ZMCP_EXPORT uint32_t zmcp_abi_version(void);

/* Returns the plugin's spec as JSON. It is called before the first zmcp_call, and may be called
 * again on any thread, even while calls are running. The string must last until zmcp_free gets it. */
ZMCP_EXPORT char *zmcp_describe(void);

/* Answers a JSON request with a JSON reply, which must last until zmcp_free gets it. It may block,
 * and it runs on several threads at once. `request` is valid only until it returns. */
ZMCP_EXPORT char *zmcp_call(zmcp_borrowed request, zmcp_host host);

/* Frees a string that zmcp_describe or zmcp_call has returned. It is called once for each, on the
 * thread that got the string, and never with NULL. It runs on several threads at once. */
ZMCP_EXPORT void zmcp_free(char *reply);

#ifdef __cplusplus
}
#endif

#endif
