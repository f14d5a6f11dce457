/* An SQLite connection that can only read, in bounded time and memory. */
#include "router/sql/session.h"

#include "lib/base/text.h"

#include <glib.h>
#include <malloc.h>
#include <pthread.h>
#include <strings.h>

enum { STEPS_BETWEEN_CHECKS = 1000, LARGE_ALLOCATION = 1 << 16 };

/* SQLite limits memory only for the whole process, so its allocator charges the thread's query. */
static _Thread_local rap_sql_session *charged;

int rap_sql_stop(rap_sql_session *session, rap_status status) {
    session->failure = rap_status_first(session->failure, status);
    return status ? SQLITE_ERROR : SQLITE_OK;
}

static int64_t cpu_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * RAP_SECOND + used.tv_nsec;
}

/* The thread's clock takes a system call, and cannot run faster than the wall's. */
static bool has_time_left(rap_sql_session *session) {
    int64_t now = rap_now();
    if (now < session->next_look) return true;
    session->next_look = now + (session->deadline - cpu_time());
    return now < session->next_look;
}

bool rap_sql_should_stop(rap_sql_session *session) {
    if (session->failure) return true;
    if (has_time_left(session)) return rap_sql_stop(session, rap_context_check(session->context));
    return rap_sql_stop(
        session, rap_status_with_hint(
                     rap_fail(RAP_RESOURCE_EXHAUSTED, "the SQL passed its time limit of %d seconds",
                              RAP_SQL_MAX_SECONDS),
                     "narrow the rows with WHERE, and prefer a window function to a join"));
}

static rap_status out_of_memory(void) {
    return rap_status_with_hint(rap_fail(RAP_RESOURCE_EXHAUSTED,
                                         "the SQL passed its memory limit of %s",
                                         rap_text_size(RAP_SQL_MAX_MEMORY).text),
                                "use fewer rows or columns, or add a LIMIT");
}

static rap_status reserve(rap_sql_session *session, int64_t more) {
    if (more > session->spare_memory) return out_of_memory();
    uint64_t used = (uint64_t)RAP_MAX(RAP_SQL_MAX_MEMORY - session->spare_memory + more, 0);
    return rap_reservation_set_use(session->memory, used);
}

rap_status rap_sql_spend(rap_sql_session *session, size_t size) {
    RAP_TRY(reserve(session, (int64_t)size));
    session->spare_memory -= (int64_t)size;
    return RAP_OK;
}

static int size_of(void *memory) {
    return (int)malloc_usable_size(memory);
}

/* SQLite looks at the clock only in loops, so a long run of work on large values is stopped here.
 */
static void *reallocate(void *memory, int size) {
    int before = size_of(memory);
    if (charged && (rap_sql_stop(charged, reserve(charged, size - before)) ||
                    (size >= LARGE_ALLOCATION && rap_sql_should_stop(charged))))
        return NULL;
    void *moved = realloc(memory, (size_t)size);
    if (moved && charged) charged->spare_memory -= size_of(moved) - before;
    return moved;
}

static void *allocate(int size) {
    return reallocate(NULL, size);
}

static void release(void *memory) {
    if (charged) charged->spare_memory += size_of(memory);
    free(memory);
}

static int round_size(int size) {
    return (size + 7) & ~7;
}

static int start_allocator(void *unused) {
    (void)unused;
    return SQLITE_OK;
}

static int setup_code;

/* SQLite's locks of the whole process, in the order in which it nests them. They are held across
 * fork(), or a child could find one taken for ever. */
static const int process_locks[] = {SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_MAIN,
                                    SQLITE_MUTEX_STATIC_LRU, SQLITE_MUTEX_STATIC_PMEM,
                                    SQLITE_MUTEX_STATIC_MEM};

static void take_process_locks(void) {
    for (size_t i = 0; i < RAP_COUNT(process_locks); i++)
        sqlite3_mutex_enter(sqlite3_mutex_alloc(process_locks[i]));
}

static void release_process_locks(void) {
    for (size_t i = 0; i < RAP_COUNT(process_locks); i++)
        sqlite3_mutex_leave(sqlite3_mutex_alloc(process_locks[i]));
}

static void set_up_sqlite(void) {
    sqlite3_mem_methods allocator = {.xMalloc = allocate,
                                     .xFree = release,
                                     .xRealloc = reallocate,
                                     .xSize = size_of,
                                     .xRoundup = round_size,
                                     .xInit = start_allocator};
    setup_code = sqlite3_config(SQLITE_CONFIG_MALLOC, &allocator) ||
                 sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0) || sqlite3_initialize() ||
                 pthread_atfork(take_process_locks, release_process_locks, release_process_locks);
}

static int on_progress(void *session) {
    return rap_sql_should_stop(session);
}

static void note_column(rap_sql_session *session, const char *table, const char *name) {
    const rap_field *field = strcasecmp(table, session->query->dataset) == 0
                                 ? rap_field_child(session->schema, name)
                                 : NULL;
    if (field) session->is_used[field - session->schema->children] = true;
}

static int authorize(void *session, int action, const char *first, const char *second,
                     const char *database, const char *view) {
    (void)database, (void)view;
    switch (action) {
    case SQLITE_READ: note_column(session, first, second); return SQLITE_OK;
    case SQLITE_SELECT:
    case SQLITE_RECURSIVE: return SQLITE_OK;
    case SQLITE_FUNCTION:
        return strcmp(second, "load_extension") == 0 || strncmp(second, "fts", 3) == 0 ? SQLITE_DENY
                                                                                       : SQLITE_OK;
    /* Declaring a virtual table's columns compiles such an update, and never runs it. */
    case SQLITE_UPDATE: return strcmp(first, "sqlite_master") == 0 ? SQLITE_IGNORE : SQLITE_DENY;
    default: return SQLITE_DENY;
    }
}

rap_status rap_sql_connect(rap_sql_session *session) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const char *modules[] = {"json_each", "json_tree", NULL};
    pthread_once(&once, set_up_sqlite);
    if (setup_code) return rap_fail(RAP_INTERNAL, "SQLite cannot be set up");
    session->deadline = cpu_time() + RAP_SQL_MAX_SECONDS * RAP_SECOND;
    session->spare_memory = RAP_SQL_MAX_MEMORY;
    charged = session;
    RAP_TRY(rap_sql_check(
        session,
        sqlite3_open_v2(":memory:", &session->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL),
        NULL));
    sqlite3 *db = session->db;
    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, RAP_SQL_MAX_VALUE_BYTES);
    sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, on_progress, session);
    /* Without DQS, a misspelled "column" is an error rather than a string. */
    int failed = sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL) ||
                 sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) ||
                 sqlite3_exec(db, "PRAGMA temp_store = MEMORY", NULL, NULL, NULL) ||
                 sqlite3_drop_modules(db, modules) || rap_sql_add_functions(session) ||
                 rap_sql_add_conversions(session) || rap_sql_add_decimals(session) ||
                 rap_sql_add_table(session) || sqlite3_set_authorizer(db, authorize, session);
    return rap_sql_check(session, failed, NULL);
}

void rap_sql_disconnect(rap_sql_session *session) {
    sqlite3_close(session->db);
    rap_status_free(session->failure);
    charged = NULL;
}

static rap_status with_sql_hint(rap_sql_session *session, rap_status status, const char *message,
                                const char *text) {
    static const char unknown_column[] = "no such column: ";
    if (strncmp(message, unknown_column, strlen(unknown_column)) == 0) {
        const char **names = RAP_NEW(session->arena, const char *, session->schema->child_count);
        for (size_t i = 0; i < session->schema->child_count; i++)
            names[i] = session->schema->children[i].name;
        const char *name = message + strlen(unknown_column), *dot = strchr(name, '.');
        if (dot && rap_field_child(
                       session->schema,
                       rap_arena_text(session->arena, rap_bytes_of(name, (size_t)(dot - name)))))
            return rap_status_with_hint(status, "nested values are JSON: write %.*s ->> '$%s'",
                                        (int)(dot - name), name, dot);
        return rap_text_suggest(status, name, "columns", names, session->schema->child_count);
    }
    if (strstr(message, "no such table"))
        return rap_status_with_hint(status, "the table is \"%s\"", session->query->dataset);
    int offset = sqlite3_error_offset(session->db);
    if (!text || offset < 0 || (size_t)offset >= strlen(text)) return status;
    return rap_status_with_hint(status, "the dialect is SQLite's, and the fault is at `%.60s`",
                                text + offset);
}

rap_status rap_sql_check(rap_sql_session *session, int code, const char *text) {
    if (session->failure) return rap_status_copy(session->failure);
    const char *message = sqlite3_errmsg(session->db);
    switch (code & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return RAP_OK;
    case SQLITE_NOMEM: return out_of_memory();
    case SQLITE_TOOBIG:
        return rap_fail(RAP_RESOURCE_EXHAUSTED, "a value in the SQL passed the limit of %s",
                        rap_text_size(RAP_SQL_MAX_VALUE_BYTES).text);
    case SQLITE_AUTH:
    case SQLITE_READONLY:
        return rap_fail(RAP_INVALID_ARGUMENT, "the SQL is read-only: only SELECT is allowed");
    default:
        return with_sql_hint(session, rap_fail(RAP_INVALID_ARGUMENT, "in the SQL: %s", message),
                             message, text);
    }
}
