#include "lib/store/s3/credentials.h"

#include "lib/store/command.h"
#include "lib/store/s3/sign_in.h"
#include "lib/store/s3/sts.h"
#include "lib/store/settings.h"
#include "lib/store/url.h"

#include <glib.h>

#define CONTAINER_HOST "http://169.254.170.2"
#define METADATA_HOST "http://169.254.169.254"
#define EXTRA_INSTANCE_TIME (600 * RAP_SECOND)

enum { MOST_CHAINED_ROLES = 16 };

static rap_status from_keys(const char *key_id, const char *secret, const char *token,
                            rap_credentials *out) {
    out->key_id = key_id;
    out->secret = secret;
    out->token = token;
    if (key_id && secret) return RAP_OK;
    return rap_fail(RAP_PERMISSION_DENIED, "only one of the access key's id and secret is set");
}

/* As in the AWS tools, only this machine and the container agents may be asked without TLS. */
static bool may_hold_credentials(const char *url) {
    static const char *const agents[] = {"localhost",      "::1",          "169.254.170.2",
                                         "169.254.170.23", "fd00:ec2::23", NULL};
    g_autoptr(GUri) parts = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
    const char *host = parts ? g_uri_get_host(parts) : NULL;
    return host && (g_str_has_prefix(url, "https://") || g_strv_contains(agents, host) ||
                    (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host)));
}

static rap_status ask_agent(const rap_context *context, const char *method, const char *url,
                            rap_http_header header, rap_arena *arena, rap_bytes *out) {
    rap_request request = rap_credentials_request(method, url);
    rap_http_add_header(&request.http.headers, header.name, header.value);
    request.http.bypass_proxy = true;
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(context, &request, arena, &reply));
    *out = reply.body;
    return RAP_OK;
}

static rap_status from_container(const rap_context *context, const char *url, rap_arena *arena,
                                 rap_credentials *out) {
    out->origin = "the container's credentials";
    if (!may_hold_credentials(url))
        return rap_fail(RAP_PERMISSION_DENIED,
                        "their endpoint must use https, loopback or the container agent's address");
    const char *token_path = rap_setting(context->store, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    char *stored = NULL;
    if (token_path) RAP_TRY(rap_setting_read_file(arena, token_path, &stored));
    rap_http_header token = {
        "authorization",
        stored ? stored : rap_setting(context->store, "AWS_CONTAINER_AUTHORIZATION_TOKEN")};
    rap_bytes answer;
    RAP_TRY(ask_agent(context, "GET", url, token, arena, &answer));
    return rap_aws_read_answer(arena, answer, "Token", out);
}

static rap_status from_instance(const rap_context *context, rap_arena *arena,
                                rap_credentials *out) {
    out->origin = "the instance's role";
    const char *host = rap_setting(context->store, "AWS_EC2_METADATA_SERVICE_ENDPOINT");
    if (!host) host = METADATA_HOST;
    rap_bytes session, role, answer;
    RAP_TRY(ask_agent(context, "PUT", rap_url_join(arena, host, "latest/api/token"),
                      (rap_http_header){"x-aws-ec2-metadata-token-ttl-seconds", "60"}, arena,
                      &session));
    rap_http_header token = {"x-aws-ec2-metadata-token", rap_arena_text(arena, session)};
    const char *roles = rap_url_join(arena, host, "latest/meta-data/iam/security-credentials/");
    RAP_TRY(ask_agent(context, "GET", roles, token, arena, &role));
    const char *name = rap_http_escape(arena, g_strstrip(rap_arena_text(arena, role)), "+=,@");
    RAP_TRY(ask_agent(context, "GET", rap_url_join(arena, roles, name), token, arena, &answer));
    RAP_TRY(rap_aws_read_answer(arena, answer, "Token", out));
    /* While EC2 cannot renew them it hands out expired ones, which AWS goes on accepting. */
    if (out->expires <= rap_unix_now()) out->expires = rap_unix_now() + EXTRA_INSTANCE_TIME;
    return RAP_OK;
}

/* Each of these leaves `out` without a key if its source is not set. */

static rap_status from_variables(const rap_context *context, rap_credentials *out) {
    const char *key_id = rap_setting(context->store, "AWS_ACCESS_KEY_ID");
    const char *secret = rap_setting(context->store, "AWS_SECRET_ACCESS_KEY");
    out->origin = "the key in AWS_ACCESS_KEY_ID";
    if (!key_id && !secret) return RAP_OK;
    return from_keys(key_id, secret, rap_setting(context->store, "AWS_SESSION_TOKEN"), out);
}

static rap_status from_any_container(const rap_context *context, rap_arena *arena,
                                     rap_credentials *out) {
    const char *relative = rap_setting(context->store, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = relative ? rap_arena_format(arena, CONTAINER_HOST "%s", relative)
                               : rap_setting(context->store, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    return url ? from_container(context, url, arena, out) : RAP_OK;
}

/* Naming the instance in a profile allows asking it, as RAP_CLOUD_METADATA does. */
static rap_status from_named_source(const rap_context *context, const char *name, rap_arena *arena,
                                    rap_credentials *out) {
    if (g_ascii_strcasecmp(name, "Environment") == 0) return from_variables(context, out);
    if (g_ascii_strcasecmp(name, "EcsContainer") == 0)
        return from_any_container(context, arena, out);
    if (g_ascii_strcasecmp(name, "Ec2InstanceMetadata") == 0)
        return from_instance(context, arena, out);
    return rap_fail(RAP_PERMISSION_DENIED, "its credential_source '%s' is not known", name);
}

static rap_status from_profile(const rap_context *context, const rap_aws_profile *profile,
                               unsigned depth, rap_arena *arena, rap_credentials *out);

static rap_status from_role(const rap_context *context, const rap_aws_profile *profile,
                            unsigned depth, rap_arena *arena, rap_credentials *out) {
    if (rap_aws_profile_get(profile, "mfa_serial"))
        return rap_aws_from_cli(context, profile, arena, out);
    const char *source_name = rap_aws_profile_get(profile, "source_profile");
    const char *named_source = rap_aws_profile_get(profile, "credential_source");
    if (!source_name == !named_source)
        return rap_fail(RAP_PERMISSION_DENIED,
                        "a role_arn needs either source_profile or credential_source");
    if (depth == MOST_CHAINED_ROLES)
        return rap_fail(RAP_PERMISSION_DENIED,
                        "its source_profile settings form a loop, or a chain of more than %d roles",
                        MOST_CHAINED_ROLES);

    rap_credentials source = {0};
    const rap_aws_profile *source_profile = NULL;
    if (source_name)
        RAP_TRY(rap_aws_profile_load(context->store, source_name, arena, &source_profile));
    RAP_TRY(source_name ? from_profile(context, source_profile, depth + 1, arena, &source)
                        : from_named_source(context, named_source, arena, &source));
    if (!source.key_id)
        return rap_fail(RAP_PERMISSION_DENIED, "its source '%s' has no credentials",
                        source_name ? source_name : named_source);
    return rap_sts_assume_role(context, profile, &source, arena, out);
}

/* A profile that is the source of a role gives its keys before its own role, so it can be its own
 * source. */
static rap_status from_profile(const rap_context *context, const rap_aws_profile *profile,
                               unsigned depth, rap_arena *arena, rap_credentials *out) {
    const char *role = rap_aws_profile_get(profile, "role_arn");
    const char *token_path = rap_aws_profile_get(profile, "web_identity_token_file");
    const char *key_id = rap_aws_profile_get(profile, "aws_access_key_id");
    const char *command = rap_aws_profile_get(profile, "credential_process");
    out->origin = rap_arena_format(arena, "the AWS profile '%s'", rap_aws_profile_name(profile));
    if (token_path)
        return rap_sts_exchange_web_identity(context, profile, token_path, role, arena, out);
    if (role && !(depth && key_id)) return from_role(context, profile, depth, arena, out);
    if (rap_aws_profile_get(profile, "sso_account_id"))
        return rap_aws_from_single_sign_on(context, profile, arena, out);
    if (key_id)
        return from_keys(key_id, rap_aws_profile_get(profile, "aws_secret_access_key"),
                         rap_aws_profile_get(profile, "aws_session_token"), out);
    if (rap_aws_profile_get(profile, "login_session"))
        return rap_aws_from_login(context, profile, arena, out);
    if (!command) return RAP_OK;
    rap_bytes answer;
    RAP_TRY(rap_status_prefix(rap_command_run_line(context, command, NULL, arena, &answer),
                              "its credential_process"));
    return rap_aws_read_answer(arena, answer, "SessionToken", out);
}

rap_status rap_aws_find_credentials(const rap_context *context, void *state, rap_arena *arena,
                                    rap_credentials *out) {
    (void)state;
    const rap_store *store = context->store;
    out->origin = "no credentials (AWS_NO_SIGN_REQUEST is set)";
    if (rap_setting_is_on(store, "AWS_NO_SIGN_REQUEST")) return RAP_OK;
    RAP_TRY(from_variables(context, out));
    if (out->key_id) return RAP_OK;

    const rap_aws_profile *profile;
    out->origin = "AWS_PROFILE";
    RAP_TRY(rap_aws_profile_load(store, NULL, arena, &profile));
    const char *token_path = rap_setting(store, "AWS_WEB_IDENTITY_TOKEN_FILE");
    bool chose_role = rap_aws_profile_get(profile, "role_arn");
    if (token_path && !chose_role)
        return rap_sts_exchange_web_identity(context, profile, token_path,
                                             rap_setting(store, "AWS_ROLE_ARN"), arena, out);
    RAP_TRY(from_profile(context, profile, 0, arena, out));
    if (!out->key_id) RAP_TRY(from_any_container(context, arena, out));
    if (out->key_id) return RAP_OK;
    if (rap_setting_is_on(store, "RAP_CLOUD_METADATA")) return from_instance(context, arena, out);
    out->origin = "no credentials (set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, "
                  "or on EC2 RAP_CLOUD_METADATA=true)";
    return RAP_OK;
}
