#include "cli/mcp/protocol.h"

#include "lib/base/document.h"
#include "lib/rows/json.h"
#include "lib/rows/json_input.h"

#include <errno.h>
#include <glib.h>

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    UNSUPPORTED_REVISION = -32022,
};

#define STATELESS_REVISION "2026-07-28"
#define SERVER_INFO "{\"name\":\"rap\",\"version\":\"" RAP_VERSION "\"}"
#define UNCACHED "\"cacheScope\":\"private\",\"ttlMs\":0"

/* The newest first. */
static const char *const handshake_revisions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                  "2024-11-05", NULL};

/* Each put_ function below appends members of an object, without its braces. */

static void put_error(rap_buffer *out, int code, const char *message, const char *data) {
    rap_buffer_format(out, "\"error\":{\"code\":%d,\"message\":", code);
    rap_json_put_string(out, rap_bytes_of_text(message));
    if (data) rap_buffer_format(out, ",\"data\":%s", data);
    rap_buffer_put_u8(out, '}');
}

static void put_greeting(const rap_mcp_settings *settings, rap_buffer *out) {
    rap_buffer_put_text(out, "\"capabilities\":{\"tools\":{}},\"instructions\":");
    rap_json_put_string(out, rap_bytes_of_text(rap_mcp_instructions(settings)));
}

static void put_initialized(const rap_mcp_settings *settings, json_object *params,
                            rap_buffer *out) {
    const char *revision = rap_document_text(params, "protocolVersion");
    if (!revision || !g_strv_contains(handshake_revisions, revision))
        revision = handshake_revisions[0];
    rap_buffer_format(out, "\"protocolVersion\":\"%s\",\"serverInfo\":" SERVER_INFO ",", revision);
    put_greeting(settings, out);
}

/* A tool's failure is a result, so that the model reads it and can correct itself. */
static void put_tool_result(const rap_mcp_settings *settings, const rap_mcp_tool *tool,
                            json_object *arguments, rap_buffer *out) {
    RAP_BUFFER(text);
    rap_status status = rap_mcp_tool_call(settings, tool, arguments, &text);
    if (status) {
        text.size = 0;
        rap_buffer_format(&text, "error: %.1000s", rap_status_message(status));
        if (rap_status_hint(status))
            rap_buffer_format(&text, "\nhint: %.1000s", rap_status_hint(status));
    }
    rap_buffer_put_text(out, "\"content\":[{\"type\":\"text\",\"text\":");
    rap_json_put_string(out, rap_buffer_bytes(&text));
    rap_buffer_format(out, "}],\"isError\":%s", status ? "true" : "false");
    if (!status) rap_buffer_format(out, ",\"structuredContent\":%s", rap_buffer_text(&text));
    rap_status_free(status);
}

/* Returns 0, or the code of an error for which nothing was appended. */
static int put_result(const rap_mcp_settings *settings, const char *method, json_object *params,
                      rap_buffer *out) {
    if (strcmp(method, "initialize") == 0) {
        put_initialized(settings, params, out);
    } else if (strcmp(method, "server/discover") == 0) {
        rap_buffer_put_text(out,
                            "\"supportedVersions\":[\"" STATELESS_REVISION "\"]," UNCACHED ",");
        put_greeting(settings, out);
    } else if (strcmp(method, "tools/list") == 0) {
        rap_buffer_put_text(out, UNCACHED ",\"tools\":");
        rap_mcp_tools_put(settings, out);
    } else if (strcmp(method, "tools/call") == 0) {
        const rap_mcp_tool *tool = rap_mcp_tool_find(rap_document_text(params, "name"));
        if (!tool) return INVALID_PARAMS;
        put_tool_result(settings, tool, rap_document_member(params, "arguments"), out);
    } else if (strcmp(method, "ping") != 0) {
        return METHOD_NOT_FOUND;
    }
    return 0;
}

static void put_unsupported(json_object *revision, rap_buffer *out) {
    RAP_BUFFER(data);
    rap_buffer_put_text(&data, "{\"supported\":[\"" STATELESS_REVISION "\"],\"requested\":");
    rap_json_put_string(&data, rap_bytes_of_text(json_object_get_string(revision)));
    rap_buffer_put_u8(&data, '}');
    put_error(out, UNSUPPORTED_REVISION, "unsupported protocol version", rap_buffer_text(&data));
}

static void put_outcome(const rap_mcp_settings *settings, const char *method, json_object *params,
                        rap_buffer *out) {
    json_object *revision = rap_document_member(rap_document_member(params, "_meta"),
                                                "io.modelcontextprotocol/protocolVersion");
    if (revision && strcmp(json_object_get_string(revision), STATELESS_REVISION) != 0) {
        put_unsupported(revision, out);
        return;
    }
    RAP_BUFFER(result);
    int code = put_result(settings, method, params, &result);
    if (code) {
        put_error(out, code,
                  code == METHOD_NOT_FOUND ? "there is no such method" : "there is no such tool",
                  NULL);
        return;
    }
    if (revision)
        rap_buffer_format(&result,
                          "%s\"resultType\":\"complete\",\"_meta\":{\"io.modelcontextprotocol/"
                          "serverInfo\":" SERVER_INFO "}",
                          result.size ? "," : "");
    rap_buffer_format(out, "\"result\":{%s}", rap_buffer_text(&result));
}

static void refuse(int code, const char *message, rap_buffer *out) {
    rap_buffer_put_text(out, "{\"jsonrpc\":\"2.0\",\"id\":null,");
    put_error(out, code, message, NULL);
    rap_buffer_put_u8(out, '}');
}

/* Appends nothing for a notification, or for a response. */
static void answer_message(const rap_mcp_settings *settings, json_object *message,
                           rap_buffer *out) {
    const char *method = rap_document_text(message, "method");
    json_object *id = rap_document_member(message, "id");
    if (method ? !id
               : rap_document_member(message, "result") || rap_document_member(message, "error"))
        return;
    if (!json_object_is_type(id, json_type_string) && !json_object_is_type(id, json_type_int)) {
        refuse(INVALID_REQUEST, "a request is an object whose id is a string or an integer", out);
        return;
    }
    rap_buffer_format(out, "{\"jsonrpc\":\"2.0\",\"id\":%s,", json_object_to_json_string(id));
    if (method)
        put_outcome(settings, method, rap_document_member(message, "params"), out);
    else
        put_error(out, INVALID_REQUEST, "the request has no method", NULL);
    rap_buffer_put_u8(out, '}');
}

/* The answers are written as they are made, so a long batch takes no more memory than one. */
static void answer_batch(const rap_mcp_settings *settings, json_object *batch, FILE *out) {
    RAP_BUFFER(answer);
    bool has_begun = false;
    for (size_t i = 0; i < rap_document_length(batch); i++, answer.size = 0) {
        answer_message(settings, rap_document_item(batch, i), &answer);
        if (!answer.size) continue;
        fprintf(out, "%c%s", has_begun ? ',' : '[', rap_buffer_text(&answer));
        has_begun = true;
    }
    if (has_begun) fputs("]\n", out);
}

static void answer_line(const rap_mcp_settings *settings, rap_bytes line, FILE *out) {
    RAP_ARENA(arena);
    RAP_BUFFER(answer);
    json_object *message = NULL;
    rap_status status = line.size > RAP_MCP_MAX_MESSAGE_BYTES
                            ? rap_fail(RAP_INVALID_ARGUMENT, "a message may have at most %d bytes",
                                       RAP_MCP_MAX_MESSAGE_BYTES)
                            : rap_json_parse(&arena, line, &message);
    if (status)
        refuse(PARSE_ERROR, rap_status_message(status), &answer);
    else if (rap_document_length(message))
        answer_batch(settings, message, out);
    else
        answer_message(settings, message, &answer);
    rap_status_free(status);
    if (answer.size) fprintf(out, "%s\n", rap_buffer_text(&answer));
}

/* Skips blank lines, and keeps one byte more than a message may have. Returns false at the end. */
static bool read_line(FILE *in, rap_buffer *line) {
    line->size = 0;
    for (int byte; (byte = getc_unlocked(in)) != EOF;) {
        if (!line->size && g_ascii_isspace(byte)) continue;
        if (byte == '\n') break;
        if (line->size <= RAP_MCP_MAX_MESSAGE_BYTES) rap_buffer_put_u8(line, (uint8_t)byte);
    }
    return line->size > 0;
}

rap_status rap_mcp_serve(const rap_mcp_settings *settings, FILE *in, FILE *out) {
    RAP_BUFFER(line);
    while (read_line(in, &line)) {
        answer_line(settings, rap_buffer_bytes(&line), out);
        if (fflush(out) != 0) return rap_fail_errno(errno, "cannot write the output");
    }
    return ferror(in) ? rap_fail_errno(errno, "cannot read the input") : RAP_OK;
}
