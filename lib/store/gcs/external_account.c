#include "lib/store/gcs/external_account.h"

#include "lib/store/command.h"
#include "lib/store/s3/credentials.h"
#include "lib/store/s3/profile.h"
#include "lib/store/s3/signature.h"
#include "lib/store/settings.h"

enum { MOST_SOURCE_HEADERS = 8, USUAL_TIMEOUT_MILLISECONDS = 30000 };

static const char *token_in(json_object *source, rap_bytes content, rap_arena *arena) {
    json_object *format = rap_document_member(source, "format");
    const char *field = rap_document_text(format, "subject_token_field_name");
    if (!field || g_strcmp0(rap_document_text(format, "type"), "json") != 0)
        return g_strstrip(rap_arena_text(arena, content));
    return rap_document_text(rap_document_parse(arena, content), field);
}

static rap_status from_file(json_object *source, rap_arena *arena, const char **out) {
    char *text;
    RAP_TRY(rap_setting_read_file(arena, rap_document_text(source, "file"), &text));
    *out = token_in(source, rap_bytes_of_text(text), arena);
    return RAP_OK;
}

static rap_status from_url(const rap_context *context, json_object *source, rap_arena *arena,
                           const char **out) {
    const char *url = rap_document_text(source, "url");
    rap_request request = rap_credentials_request("GET", url);
    request.http.bypass_proxy = g_str_has_prefix(url, "http:"); /* It is an agent nearby. */
    json_object *headers = rap_document_member(source, "headers");
    if (json_object_is_type(headers, json_type_object)) {
        if (json_object_object_length(headers) > MOST_SOURCE_HEADERS)
            return rap_fail(RAP_PERMISSION_DENIED,
                            "their credential_source has more than %d headers",
                            MOST_SOURCE_HEADERS);
        json_object_object_foreach(headers, name, value)
            rap_http_add_header(&request.http.headers, name, rap_document_as_text(value));
    }
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(context, &request, arena, &reply));
    *out = token_in(source, reply.body, arena);
    return RAP_OK;
}

/* Returns NULL unless the program's answer holds a token that has not expired. */
static const char *token_in_answer(rap_bytes text, int64_t usual_expiry, rap_arena *arena) {
    json_object *answer = rap_document_parse(arena, text);
    if (!json_object_get_boolean(rap_document_member(answer, "success")) ||
        rap_document_integer(answer, "expiration_time", usual_expiry) < rap_unix_now() / RAP_SECOND)
        return NULL;
    const char *token = rap_document_text(answer, "id_token");
    return token ? token : rap_document_text(answer, "saml_response");
}

static const char *impersonated_email(json_object *account, rap_arena *arena) {
    const char *url = rap_document_text(account, "service_account_impersonation_url");
    const char *slash = url ? strrchr(url, '/') : NULL;
    return slash ? rap_arena_text(arena, rap_bytes_of(slash + 1, strcspn(slash + 1, ":"))) : NULL;
}

static rap_status from_executable(const rap_context *context, json_object *account,
                                  json_object *executable, rap_arena *arena, const char **out) {
    if (!rap_setting_is_on(context->store, "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"))
        return rap_status_with_hint(rap_fail(RAP_PERMISSION_DENIED, "they would run a program"),
                                    "allow that with GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1");
    const char *output_path = rap_document_text(executable, "output_file");
    char *saved = NULL;
    if (output_path) rap_status_free(rap_setting_read_file(arena, output_path, &saved));
    if (saved && (*out = token_in_answer(rap_bytes_of_text(saved), 0, arena))) return RAP_OK;

    const char *variables[] = {"GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE",
                               rap_document_text(account, "audience"),
                               "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE",
                               rap_document_text(account, "subject_token_type"),
                               "GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE",
                               "0",
                               "GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL",
                               impersonated_email(account, arena),
                               "GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE",
                               output_path,
                               NULL};
    int64_t timeout =
        rap_document_integer(executable, "timeout_millis", USUAL_TIMEOUT_MILLISECONDS);
    rap_context brief = rap_context_child(context);
    brief.deadline = rap_now() + CLAMP(timeout, 1, INT32_MAX) * RAP_MILLISECOND;
    const char *command = rap_document_text(executable, "command");
    rap_bytes answer;
    RAP_TRY(rap_command_run_line(&brief, command ? command : "", variables, arena, &answer));
    *out = token_in_answer(answer, INT64_MAX, arena);
    return RAP_OK;
}

static const char *describe_request(const rap_http_request *request, rap_arena *arena) {
    json_object *described = rap_document_new(arena), *headers = json_object_new_array();
    rap_document_set_text(described, "url", request->url);
    rap_document_set_text(described, "method", request->method);
    json_object_object_add(described, "headers", headers);
    for (size_t i = 0; i < request->headers.count; i++) {
        json_object *header = json_object_new_object();
        const char *name = request->headers.items[i].name;
        rap_document_set_text(header, "key",
                              strcmp(name, "authorization") ? name : "Authorization");
        rap_document_set_text(header, "value", request->headers.items[i].value);
        json_object_array_add(headers, header);
    }
    return rap_http_escape(arena, rap_arena_text(arena, rap_document_bytes(described)), NULL);
}

/* The token is a signed GetCallerIdentity request, which Google sends to AWS. */
static rap_status from_aws(const rap_context *context, json_object *account, json_object *source,
                           rap_arena *arena, const char **out) {
    const char *pattern = rap_document_text(source, "regional_cred_verification_url");
    if (!pattern) return rap_fail(RAP_PERMISSION_DENIED, "they name no URL to verify AWS keys at");
    const rap_aws_profile *profile;
    rap_credentials keys = {0};
    RAP_TRY(rap_aws_profile_load(context->store, NULL, arena, &profile));
    RAP_TRY(rap_aws_find_credentials(context, NULL, arena, &keys));
    if (!keys.key_id) return rap_fail(RAP_PERMISSION_DENIED, "on AWS there are %s", keys.origin);

    g_autoptr(GString) url = g_string_new(pattern);
    g_string_replace(url, "{region}", rap_aws_region(profile), 0);
    rap_http_request request = {.method = "POST", .url = url->str};
    rap_http_add_header(&request.headers, "x-amz-security-token", keys.token);
    rap_http_add_header(&request.headers, "x-goog-cloud-target-resource",
                        rap_document_text(account, "audience"));
    rap_s3_sign(arena, &keys,
                (rap_signing_scope){rap_aws_region(profile), "sts", rap_unix_now() / RAP_SECOND},
                &request);
    *out = describe_request(&request, arena);
    return RAP_OK;
}

static rap_status find_subject_token(const rap_context *context, json_object *account,
                                     rap_arena *arena, const char **out) {
    json_object *source = rap_document_member(account, "credential_source");
    json_object *executable = rap_document_member(source, "executable");
    if (g_strcmp0(rap_document_text(source, "environment_id"), "aws1") == 0)
        return from_aws(context, account, source, arena, out);
    if (executable) return from_executable(context, account, executable, arena, out);
    if (rap_document_text(source, "file")) return from_file(source, arena, out);
    if (rap_document_text(source, "url")) return from_url(context, source, arena, out);
    return rap_fail(RAP_PERMISSION_DENIED,
                    "their credential_source is not a file, a URL, an executable or AWS");
}

rap_status rap_gcs_add_token_exchange(const rap_context *context, json_object *account,
                                      const char *scope, rap_arena *arena, rap_buffer *form) {
    const char *token = NULL;
    RAP_TRY(find_subject_token(context, account, arena, &token));
    if (!token || !token[0])
        return rap_fail(RAP_PERMISSION_DENIED, "their credential_source gives no valid token");
    rap_http_add_parameter(form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
    rap_http_add_parameter(form, "requested_token_type",
                           "urn:ietf:params:oauth:token-type:access_token");
    rap_http_add_parameter(form, "audience", rap_document_text(account, "audience"));
    rap_http_add_parameter(form, "scope", scope);
    rap_http_add_parameter(form, "subject_token", token);
    rap_http_add_parameter(form, "subject_token_type",
                           rap_document_text(account, "subject_token_type"));

    const char *project = rap_document_text(account, "workforce_pool_user_project");
    if (!project || rap_document_text(account, "client_id")) return RAP_OK;
    json_object *options = rap_document_new(arena);
    rap_document_set_text(options, "userProject", project);
    rap_http_add_parameter(form, "options", rap_arena_text(arena, rap_document_bytes(options)));
    return RAP_OK;
}
