/* Finds AWS credentials where the AWS tools do, and in their order. */
#pragma once

#include "lib/store/credentials.h"
#include "lib/store/s3/xml.h"

extern rap_credential_cache rap_aws_credentials;

/* Reads the <Credentials> element that STS and S3 Express reply with. False if it lacks a key. */
bool rap_aws_read_credentials(const rap_xml *element, rap_credentials *out);
