// This file connects spec and handle to zmcp's C interface. It needs no changes.

package main

/*
#include <stdlib.h>
#include "zmcp_plugin.h"

// Go cannot call a C function through a pointer.
static inline char *host_request(zmcp_host host, char *json) { return host.request(host.call_id, json); }
static inline void host_release(zmcp_host host, char *text) { host.release(text); }
*/
import "C"

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"unsafe"
)

// Request is what zmcp asks of the plugin. A tool's arguments already fit its schema.
type Request struct {
	Method       string          `json:"method"`
	Name         string          `json:"name"`
	Arguments    json.RawMessage `json:"arguments"`
	Capabilities json.RawMessage `json:"capabilities"`
	Caller       json.RawMessage `json:"caller"`
	Input        json.RawMessage `json:"input"`
}

// Reply has one key, which names its kind, such as "text" or "data".
type Reply map[string]any

// Host reaches zmcp. It may be used by any goroutine, even after its call has ended.
type Host struct {
	inner C.zmcp_host
}

// Request sends zmcp a request such as map[string]any{"method": "settings"}, and decodes the reply
// into result, unless that is nil.
func (host Host) Request(request any, result any) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	text := C.CString(string(encoded))
	defer C.free(unsafe.Pointer(text))
	reply := C.host_request(host.inner, text)
	defer C.host_release(host.inner, reply)
	if result == nil {
		return nil
	}
	return json.Unmarshal([]byte(C.GoString(reply)), result)
}

func answer(text string, host Host) (reply Reply, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			// zmcp logs a line that starts with <3> as an error.
			stack := strings.TrimSpace(string(debug.Stack()))
			fmt.Fprintln(os.Stderr, "<3>"+strings.ReplaceAll(stack, "\n", "\n<3>"))
			reply, err = Reply{"panicked": fmt.Sprint(cause)}, nil
		}
	}()
	var request Request
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		return nil, err
	}
	return handle(request, host)
}

//export zmcp_abi_version
func zmcp_abi_version() C.uint32_t {
	return C.ZMCP_ABI_VERSION
}

//export zmcp_describe
func zmcp_describe() *C.char {
	return C.CString(spec)
}

//export zmcp_call
func zmcp_call(request C.zmcp_borrowed, host C.zmcp_host) *C.char {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	// A model reads a "data" reply as it is written here.
	encoder.SetEscapeHTML(false)
	reply, err := answer(C.GoString(request), Host{host})
	if err == nil {
		err = encoder.Encode(reply)
	}
	if err != nil {
		// A string can always be encoded.
		_ = encoder.Encode(Reply{"failed": err.Error()})
	}
	return C.CString(encoded.String())
}

//export zmcp_free
func zmcp_free(reply *C.char) {
	C.free(unsafe.Pointer(reply))
}

// A library must have this function, but it never runs.
func main() {}
