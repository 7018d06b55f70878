package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Files, the network, environment variables and programs must be declared, as in
// "needs": {"read": ["~/Documents"], "network": ["api.example.com"]}.
const spec = `{"spec": {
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
}}`

// handle runs on several threads at once. The model reads the error that it returns.
func handle(request Request, host Host) (Reply, error) {
	switch request.Name {
	case "PLUGIN_NAME":
		var arguments struct {
			Text string `json:"text"`
		}
		if err := json.Unmarshal(request.Arguments, &arguments); err != nil {
			return nil, err
		}
		return Reply{"data": len(strings.Fields(arguments.Text))}, nil
	default:
		return nil, fmt.Errorf("there is no tool %q", request.Name)
	}
}
