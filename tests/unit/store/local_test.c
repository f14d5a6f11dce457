#include "tests/unit/store/scratch_folder.h"

#include <sys/stat.h>
#include <unistd.h>

TestSuite(local_store, .init = make_local_folder, .fini = remove_folder, .timeout = TEST_SECONDS);

Test(local_store, links_are_followed_but_not_in_circles) {
    put("elsewhere/a", "x");
    put("lake/b", "x");
    cr_assert_eq(symlink("../elsewhere", url_of("lake/link")), 0);
    cr_assert_eq(symlink(".", url_of("lake/circle")), 0);
    rap_object_list files;
    ASSERT_OK(rap_store_list(NULL, url_of("lake"), NULL, &arena, &files));
    cr_assert_eq(files.count, 2);
    cr_assert_str_eq(files.items[1].path, "link/a");

    ASSERT_OK(rap_store_delete_folder(NULL, url_of("lake")));
    cr_assert_eq(access(url_of("elsewhere/a"), F_OK), 0);
}

Test(local_store, broken_link_is_not_passed_over) {
    put("a", "x");
    cr_assert_eq(symlink("nowhere", url_of("b")), 0);
    rap_object_list files;
    ASSERT_FAILS(rap_store_list(NULL, folder, NULL, &arena, &files), RAP_NOT_FOUND, "broken");
}

Test(local_store, pipe_is_refused_without_waiting) {
    put("a", "x");
    cr_assert_eq(mkfifo(url_of("pipe"), 0600), 0);
    rap_bytes bytes;
    ASSERT_FAILS(rap_store_get(NULL, url_of("pipe"), 9, &arena, &bytes), RAP_INVALID_ARGUMENT,
                 "regular");
}

Test(local_store, file_gets_the_permissions_asked_for) {
    ASSERT_OK(
        rap_store_put(NULL, url_of("a"), noise(0, 1), &(rap_put_options){.permissions = 0640}));
    struct stat info;
    cr_assert_eq(stat(url_of("a"), &info), 0);
    cr_assert_eq(info.st_mode & 0777, 0640);
}

Test(local_store, two_dots_after_a_link_lead_where_the_kernel_goes) {
    put("real/inner/a", "x");
    put("real/b", "right");
    put("b", "wrong");
    cr_assert_eq(symlink("real/inner", url_of("link")), 0);
    const char *url;
    rap_bytes bytes;
    ASSERT_OK(rap_url_parse(&arena, url_of("link/../b"), &url));
    ASSERT_OK(rap_store_get(NULL, url, 9, &arena, &bytes));
    cr_assert(rap_bytes_equal(bytes, rap_bytes_of_text("right")));
}

Test(local_store, file_url_may_be_escaped_or_not) {
    put("a b", "x");
    put("c%20d", "x");
    const char *url;
    ASSERT_OK(rap_url_parse(&arena, rap_arena_format(&arena, "file://%s", url_of("a%20b")), &url));
    cr_assert_str_eq(url, url_of("a b"));
    ASSERT_OK(rap_url_parse(&arena, rap_arena_format(&arena, "file:%s", url_of("c%20d")), &url));
    cr_assert_str_eq(url, url_of("c%20d"));
}
