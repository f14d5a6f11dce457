/* Finds an access token for Google Cloud Storage where Google's libraries do. */
#pragma once

#include "lib/store/credentials.h"

extern rap_credential_cache rap_gcs_credentials;
