/* Finds what the names in a query mean, by SQLite's rules, and checks its clauses. */
#include "router/sql/check/checker.h"

#include <glib.h>

/* Types only widen, so those of a recursive table settle in a few rounds. */
enum { RECURSION_ROUNDS = 6 };

typedef struct {
    const char *table, *group; /* The names that may qualify it. Each may be NULL. */
    const char *name;
    rap_sql_value value;
    bool is_hidden;  /* From every `*`. */
    bool is_joined;  /* USING has made it one with a column before it. */
    bool is_aliased; /* Of a result: it is named by AS. */
} column;

typedef RAP_VECTOR(column) column_list;

typedef struct {
    const rap_sql_cte *syntax;
    enum { UNCHECKED, BEING_CHECKED, CHECKED } state;
    bool is_trial;     /* Whether the query that has it is being checked on trial. */
    bool is_recursive; /* It was used while it was being checked. */
    column_list columns;
} common_table;

/* The names of one SELECT, or the tables of one WITH. */
struct rap_sql_scope {
    rap_sql_scope *outer;
    const rap_sql_core *core;
    column_list columns;
    column_list results;           /* Once they are checked. */
    rap_sql_values *window_orders; /* For each of the core's windows. */
    common_table *tables;
    size_t table_count;
};

static column_list check_query(rap_sql_checker *self, rap_sql_select *select);

static bool same_name(const char *a, const char *b) {
    return a && b && g_ascii_strcasecmp(a, b) == 0;
}

/* ---- Columns ---- */

static bool is_of_table(const column *candidate, const char *table) {
    return !table || same_name(candidate->table, table) || same_name(candidate->group, table);
}

static const column *find_alias(const rap_sql_scope *scope, const char *name) {
    for (size_t i = 0; i < scope->results.count; i++) {
        const column *result = &scope->results.items[i];
        if (result->is_aliased && same_name(result->name, name)) return result;
    }
    return NULL;
}

static bool find_column(const rap_sql_scope *scope, const rap_sql_node *node, rap_sql_value *out) {
    size_t matches = 0;
    bool has_table = false;
    for (size_t i = 0; i < scope->columns.count; i++) {
        const column *candidate = &scope->columns.items[i];
        if (!is_of_table(candidate, node->table)) continue;
        has_table = true;
        if (!same_name(candidate->name, node->name)) continue;
        if (!matches++ || out->type.class == RAP_SQL_NULL) *out = candidate->value;
    }
    out->is_column &= matches == 1; /* A joined one may be the coalesce() of both sides. */
    if (matches) return true;
    if (has_table && (same_name(node->name, "rowid") || same_name(node->name, "oid") ||
                      same_name(node->name, "_rowid_"))) {
        out->type.class = RAP_SQL_NUMBER;
        return true;
    }
    const column *alias = node->table ? NULL : find_alias(scope, node->name);
    if (alias) out->type = alias->value.type;
    return alias;
}

rap_sql_value rap_sql_check_column(rap_sql_checker *self, rap_sql_node *node) {
    rap_sql_value value = {0};
    for (const rap_sql_scope *scope = self->scope; scope; scope = scope->outer)
        if (find_column(scope, node, &value)) return value;
    if (rap_sql_token_is(node->first, "TRUE FALSE"))
        value.type.class = RAP_SQL_BOOLEAN;
    else
        rap_sql_refuse(self, node, "give the column a name of its own with AS",
                       "its type is not known");
    return value;
}

/* ---- Tables ---- */

static void add_column(rap_sql_checker *self, const char *name, rap_sql_type type, bool is_column) {
    *RAP_PUSH(self->arena, &self->scope->columns) =
        (column){.name = name, .value = {type, .is_column = is_column}};
}

static bool same_types(column_list a, column_list b) {
    for (size_t i = 0; i < a.count && a.count == b.count; i++)
        if (!rap_sql_type_equal(a.items[i].value.type, b.items[i].value.type)) return false;
    return a.count == b.count;
}

static column_list check_table_once(rap_sql_checker *self, const common_table *table,
                                    rap_sql_select *select, bool is_trial) {
    self->is_trial = is_trial;
    column_list columns = check_query(self, select);
    rap_sql_names names = table->syntax->columns;
    for (size_t i = 0; i < RAP_MIN(names.count, columns.count); i++)
        columns.items[i].name = names.items[i];
    return columns;
}

/* A table that may use itself starts with the types of its first SELECT. */
static void check_common_table(rap_sql_checker *self, rap_sql_scope *home, common_table *table) {
    rap_sql_scope *scope = self->scope;
    bool was_trial = self->is_trial, is_settled = true;
    rap_sql_select *select = table->syntax->select;
    self->scope = home;
    table->state = BEING_CHECKED;
    if (select->cores.count > 1 && !select->cores.items[select->cores.count - 1]->is_values) {
        rap_sql_select start = {.ctes = select->ctes, .cores = select->cores};
        start.cores.count = 1;
        table->columns = check_table_once(self, table, &start, true);
        is_settled = false;
    }
    for (int round = 0; !is_settled && round < RECURSION_ROUNDS; round++) {
        column_list columns = check_table_once(self, table, select, true);
        is_settled = !table->is_recursive || same_types(columns, table->columns);
        table->columns = columns;
    }
    table->columns = check_table_once(self, table, select, table->is_trial);
    if (!is_settled)
        rap_sql_refuse(self, NULL, NULL, "the types of `%s` keep changing", table->syntax->name);
    table->state = CHECKED;
    self->is_trial = was_trial;
    self->scope = scope;
}

static const common_table *find_common_table(rap_sql_checker *self, const char *name) {
    for (rap_sql_scope *scope = self->scope; scope; scope = scope->outer) {
        for (size_t i = 0; i < scope->table_count; i++) {
            common_table *table = &scope->tables[i];
            if (!same_name(table->syntax->name, name)) continue;
            table->is_recursive |= table->state == BEING_CHECKED;
            if (table->state == UNCHECKED) check_common_table(self, scope, table);
            return table;
        }
    }
    return NULL;
}

static void add_json_columns(rap_sql_checker *self, const rap_sql_source *source) {
    static const rap_sql_type number = {.class = RAP_SQL_NUMBER}, text = {.class = RAP_SQL_TEXT};
    const rap_field *json = NULL;
    for (size_t i = 0; i < source->arguments.count; i++) {
        rap_sql_value argument = rap_sql_check_value(self, source->arguments.items[i]);
        json = i ? rap_sql_follow_path(self, json, &argument) : argument.type.json;
    }
    bool is_list = json && (json->kind == RAP_KIND_LIST || json->kind == RAP_KIND_MAP) &&
                   same_name(source->name, "json_each");
    rap_sql_type item = rap_sql_type_in_json(is_list ? json->children : NULL);
    const struct {
        const char *name;
        rap_sql_type type;
    } columns[] = {{"key", is_list ? number : rap_sql_type_in_json(NULL)},
                   {"value", item},
                   {"type", text},
                   {"atom", item},
                   {"id", number},
                   {"parent", number},
                   {"fullkey", text},
                   {"path", text},
                   {"json", text},
                   {"root", text}};
    for (size_t i = 0; i < RAP_COUNT(columns); i++) {
        /* Whatever their types, SQLite compares them as plain text. */
        add_column(self, columns[i].name, columns[i].type,
                   !rap_sql_has_own_collation(columns[i].type));
        self->scope->columns.items[self->scope->columns.count - 1].is_hidden =
            i >= RAP_COUNT(columns) - 2;
    }
}

static void add_columns(rap_sql_checker *self, column_list columns) {
    for (size_t i = 0; i < columns.count; i++)
        add_column(self, columns.items[i].name, columns.items[i].value.type,
                   columns.items[i].value.is_column);
}

static void add_table(rap_sql_checker *self, const rap_sql_source *source) {
    const common_table *common = source->has_schema ? NULL : find_common_table(self, source->name);
    if (common) {
        add_columns(self, common->columns);
    } else if (same_name(source->name, self->table)) {
        for (size_t i = 0; i < self->schema->child_count; i++) {
            const rap_field *field = &self->schema->children[i];
            add_column(self, field->name, rap_sql_type_of(field), true);
        }
    } else if (same_name(source->name, "json_each") || same_name(source->name, "json_tree")) {
        add_json_columns(self, source);
    } else {
        rap_sql_refuse(self, NULL, NULL, "only the dataset can be read, not `%s`", source->name);
    }
}

/* A subquery in FROM cannot see the tables beside it. */
static void add_subquery(rap_sql_checker *self, rap_sql_select *select) {
    rap_sql_scope *scope = self->scope;
    self->scope = scope->outer;
    column_list columns = check_query(self, select);
    self->scope = scope;
    add_columns(self, columns);
}

/* The source's columns start at `right`, and those that it joins at `left`. */
static void join(rap_sql_checker *self, const rap_sql_source *source, size_t left, size_t right) {
    column_list columns = self->scope->columns;
    for (column *own = columns.items + right; own < columns.items + columns.count; own++) {
        bool is_named = source->is_natural && !own->is_hidden;
        for (size_t i = 0; i < source->using.count; i++)
            is_named |= same_name(source->using.items[i], own->name);
        for (size_t i = left; is_named && i < right; i++) {
            column *other = &columns.items[i];
            if (!same_name(other->name, own->name) || (other->is_hidden && source->is_natural))
                continue;
            own->is_joined = true;
            if (!rap_sql_can_join(other->value.type, own->value.type))
                rap_sql_refuse(self, NULL, "join with ON instead",
                               "the columns named `%s` are of different types", own->name);
        }
    }
}

static void add_sources(rap_sql_checker *self, rap_sql_sources sources, rap_sql_nodes *conditions) {
    column_list *columns = &self->scope->columns;
    size_t left = columns->count;
    for (size_t i = 0; i < sources.count; i++) {
        const rap_sql_source *source = sources.items[i];
        size_t right = columns->count;
        if (source->name)
            add_table(self, source);
        else if (source->select)
            add_subquery(self, source->select);
        else
            add_sources(self, source->group, conditions);
        for (size_t j = right; j < columns->count; j++) {
            if (!source->group.count)
                columns->items[j].table = source->alias ? source->alias : source->name;
            else if (source->alias)
                columns->items[j].group = source->alias;
        }
        if (right < columns->count) join(self, source, left, right);
        if (source->on) *RAP_PUSH(self->arena, conditions) = source->on;
    }
}

/* ---- Windows ---- */

static const rap_sql_window *find_window(const rap_sql_core *core, const char *name, size_t before,
                                         size_t *place) {
    for (*place = before; core && (*place)--;)
        if (same_name(core->windows.items[*place]->name, name)) return core->windows.items[*place];
    return NULL;
}

/* `defined` is how many of the core's named windows come before this one. */
static rap_sql_values check_window(rap_sql_checker *self, const rap_sql_window *window,
                                   size_t defined) {
    for (size_t i = 0; i < window->partition.count; i++) {
        rap_sql_value value = rap_sql_check_value(self, window->partition.items[i]);
        rap_sql_use_to_group(self, &value);
    }
    rap_sql_values order = {0};
    for (size_t i = 0; i < window->order.count; i++) {
        rap_sql_value value = rap_sql_check_value(self, window->order.items[i]);
        rap_sql_use_to_sort(self, &value);
        *RAP_PUSH(self->arena, &order) = value;
    }
    size_t base;
    if (!order.count && find_window(self->scope->core, window->base, defined, &base))
        order = self->scope->window_orders[base];
    if (window->has_range_offset && order.count) rap_sql_use_as_number(self, order.items);
    return order;
}

void rap_sql_check_window(rap_sql_checker *self, const rap_sql_window *window) {
    const rap_sql_core *core = self->scope->core;
    check_window(self, window, core ? core->windows.count : 0);
}

/* ---- SELECT ---- */

static rap_sql_node *strip(rap_sql_node *node) {
    while ((node = rap_sql_unbracket(node))->kind == RAP_SQL_COLLATE)
        node = node->operands.items[0];
    return node;
}

static column check_result(rap_sql_checker *self, const rap_sql_core *core, size_t place) {
    const rap_sql_result *syntax = &core->results.items[place];
    rap_sql_node *node = syntax->value;
    column result = {.name = syntax->alias,
                     .value = rap_sql_check_value(self, node),
                     .is_aliased = syntax->alias};
    if (result.name) return result;
    result.name = strip(node)->kind == RAP_SQL_COLUMN ? strip(node)->name
                  : core->is_values
                      ? rap_arena_format(self->arena, "column%zu", place + 1)
                      : rap_arena_text(self->arena, rap_sql_tokens_text(node->first, node->last));
    if (!core->is_values) {
        node->last->column_start = node->first;
        node->last->column_name = result.name;
    }
    return result;
}

static column_list check_results(rap_sql_checker *self, const rap_sql_core *core) {
    column_list results = {0}, all = self->scope->columns;
    for (size_t i = 0; i < core->results.count; i++) {
        const rap_sql_result *syntax = &core->results.items[i];
        if (syntax->value) {
            column result = check_result(self, core, i);
            *RAP_PUSH(self->arena, &results) = result;
        }
        for (size_t j = 0; !syntax->value && j < all.count; j++) {
            const column *each = &all.items[j];
            if (each->is_hidden || !is_of_table(each, syntax->table) ||
                (each->is_joined && !syntax->table))
                continue;
            *RAP_PUSH(self->arena, &results) = (column){.name = each->name, .value = each->value};
        }
    }
    return results;
}

/* Returns the result that a term of ORDER BY or GROUP BY names by its number, or NULL. */
static const column *find_by_number(rap_sql_checker *self, rap_sql_node *term,
                                    column_list results) {
    const rap_sql_node *node = strip(term);
    while (node->kind == RAP_SQL_IDENTITY) node = rap_sql_unbracket(node->operands.items[0]);
    if (node->kind != RAP_SQL_LITERAL || node->token->kind != RAP_SQL_TOKEN_NUMBER) return NULL;
    const char *text = rap_sql_token_value(self->arena, node->token);
    char *end;
    size_t number = strtoul(text, &end, strpbrk(text, "xX") ? 16 : 10);
    return !*end && number && number <= results.count ? &results.items[number - 1] : NULL;
}

/* A term that stands for a result has that result's collation, unless it names another. */
static rap_sql_value term_for(const column *result, rap_sql_node *term) {
    rap_sql_value value = {result->value.type, term, .is_column = result->value.is_column};
    const rap_sql_node *inner = rap_sql_unbracket(term);
    if (inner->kind != RAP_SQL_COLLATE) return value;
    value.type.collation = inner->name;
    value.is_column = false;
    return value;
}

static void check_core(rap_sql_checker *self, const rap_sql_core *core) {
    rap_sql_scope *scope = self->scope;
    rap_sql_nodes conditions = {0};
    scope->core = core;
    scope->window_orders = RAP_NEW(self->arena, rap_sql_values, core->windows.count);
    add_sources(self, core->sources, &conditions);
    for (size_t i = 0; i < core->windows.count; i++)
        scope->window_orders[i] = check_window(self, core->windows.items[i], i);
    scope->results = check_results(self, core);
    for (size_t i = 0; i < conditions.count; i++) rap_sql_check_number(self, conditions.items[i]);
    rap_sql_check_number(self, core->where);
    rap_sql_check_number(self, core->having);
    for (size_t i = 0; i < core->groups.count; i++) {
        rap_sql_node *term = core->groups.items[i];
        const column *result = find_by_number(self, term, scope->results);
        rap_sql_value value = result ? term_for(result, term) : rap_sql_check_value(self, term);
        rap_sql_use_to_group(self, &value);
    }
}

/* Gives each column one type in all of the cores, and that type's collation. */
static void unite_results(rap_sql_checker *self, rap_sql_scope *cores, size_t count) {
    rap_sql_value *values = RAP_NEW(self->arena, rap_sql_value, count);
    for (size_t place = 0; place < cores->results.count; place++) {
        for (size_t i = 0; i < count; i++)
            values[i] = place < cores[i].results.count ? cores[i].results.items[place].value
                                                       : (rap_sql_value){0};
        rap_sql_value *united = &cores->results.items[place].value;
        if (count == 1 && !united->node) continue; /* A column of `*` stays as it is. */
        united->type = rap_sql_merge(self, values, count);
        united->is_column = true;
        for (size_t i = 0; i < count; i++) rap_sql_use_to_group(self, &values[i]);
    }
}

/* In a compound, a term is the name or the text of a result in one of the cores. */
static const column *find_in_compound(const rap_sql_scope *cores, size_t count,
                                      rap_sql_node *term) {
    const rap_sql_node *node = strip(term);
    for (const rap_sql_scope *core = cores; core < cores + count; core++) {
        for (size_t i = 0; i < RAP_MIN(core->results.count, cores->results.count); i++) {
            const column *result = &core->results.items[i];
            const rap_sql_node *own = result->value.node ? strip(result->value.node) : NULL;
            if (node->kind == RAP_SQL_COLUMN && same_name(result->name, node->name))
                return &cores->results.items[i];
            if (own && rap_bytes_equal(rap_sql_tokens_text(own->first, own->last),
                                       rap_sql_tokens_text(node->first, node->last)))
                return &cores->results.items[i];
        }
    }
    return NULL;
}

/* SQLite matches a compound's term to a result by its text, which the result's edits change. */
static void replace_by_number(rap_sql_checker *self, const rap_sql_node *term, size_t number) {
    if (self->is_trial) return;
    for (rap_sql_token *token = term->first; token <= term->last; token++) token->replacement = " ";
    term->first->replacement = rap_arena_format(self->arena, " %zu ", number);
}

static void check_order(rap_sql_checker *self, rap_sql_node *term, rap_sql_scope *cores,
                        size_t count) {
    const column *result = find_by_number(self, term, cores->results);
    const rap_sql_node *name = strip(term);
    if (!result && count > 1) {
        result = find_in_compound(cores, count, term);
        if (result) replace_by_number(self, name, (size_t)(result - cores->results.items) + 1);
    }
    if (!result && name->kind == RAP_SQL_COLUMN && !name->table)
        result = find_alias(cores, name->name);
    if (!result && count > 1) {
        rap_sql_refuse(self, term, "order by its number", "it is not written as any result is");
        return;
    }
    rap_sql_value value = result ? term_for(result, term) : rap_sql_check_value(self, term);
    rap_sql_use_to_sort(self, &value);
}

static column_list check_query(rap_sql_checker *self, rap_sql_select *select) {
    if (!rap_sql_descend(self)) return (column_list){0};
    rap_sql_scope with = {self->scope,
                          .tables = RAP_NEW(self->arena, common_table, select->ctes.count),
                          .table_count = select->ctes.count};
    for (size_t i = 0; i < with.table_count; i++)
        with.tables[i] = (common_table){&select->ctes.items[i], .is_trial = self->is_trial};
    size_t count = select->cores.count;
    rap_sql_scope *cores = RAP_NEW(self->arena, rap_sql_scope, count);
    for (size_t i = 0; i < count && !self->failure; i++) {
        cores[i].outer = &with;
        self->scope = &cores[i];
        check_core(self, select->cores.items[i]);
        self->steps += cores[i].columns.count + cores[i].results.count;
    }
    unite_results(self, cores, count);
    self->scope = cores;
    for (size_t i = 0; i < select->order.count; i++)
        check_order(self, select->order.items[i], cores, count);
    self->scope = &with;
    for (size_t i = 0; i < select->limits.count; i++)
        rap_sql_check_number(self, select->limits.items[i]);
    self->scope = with.outer;
    self->depth--;
    return cores->results;
}

rap_sql_values rap_sql_check_select(rap_sql_checker *self, rap_sql_select *select) {
    column_list results = check_query(self, select);
    rap_sql_values values = {0};
    for (size_t i = 0; i < results.count; i++)
        *RAP_PUSH(self->arena, &values) = (rap_sql_value){
            results.items[i].value.type, .is_column = results.items[i].value.is_column};
    return values;
}

rap_status rap_sql_check_types(const char *sql, const char *table, const rap_field *schema,
                               rap_arena *arena, rap_sql_checked *out) {
    rap_sql_token *tokens = rap_sql_tokenize(arena, sql);
    rap_sql_select *select;
    RAP_TRY(rap_sql_parse(arena, tokens, &select));
    rap_sql_checker self = {.arena = arena, .table = table, .schema = schema};
    column_list results = check_query(&self, select);
    RAP_TRY(self.failure);
    const rap_field **origins = RAP_NEW(arena, const rap_field *, results.count);
    for (size_t i = 0; i < results.count; i++) {
        rap_sql_value value = results.items[i].value;
        const rap_field *field = value.type.field;
        bool is_subquery = value.node && strip(value.node)->kind == RAP_SQL_SUBQUERY;
        if (field && (field->kind == RAP_KIND_TIMESTAMP || is_subquery)) origins[i] = field;
    }
    *out =
        (rap_sql_checked){rap_sql_tokens_print(arena, tokens), origins, results.count, self.probes};
    return RAP_OK;
}
