/* TfIdfVectorizer. A token is known by a position that it has in the pool, whatever its type. */
#include "sim/support/tables.h"

typedef struct ngram {
    size_t column;
    double weight;
    double count; /* in the row at hand */
} ngram;

typedef struct vectorizer {
    key_table tokens;
    str_map by_tokens; /* to an ngram */
    VEC(ngram) ngrams;
    size_t shortest, longest, most_skipped;
    int64_t width;
} vectorizer;

static str token_bytes(const size_t *tokens, size_t count)
{
    return (str){(const char *)tokens, count * sizeof *tokens};
}

static oxp_status read_columns(vectorizer *v, op_call *call)
{
    const oxp_tensor *columns, *weights;
    OXP_TRY(table_of_class(&columns, call, "ngram_indexes", CLASS_INTEGER));
    OXP_TRY(table_of_class(&weights, call, "weights", CLASS_FLOAT));
    if (weights->count && weights->count != columns->count)
        return op_invalid("weights and ngram_indexes must be equally long");
    for (size_t n = 0; n < columns->count; n++) {
        if ((uint64_t)columns->i[n] >= MAX_ELEMENTS)
            return op_invalid("ngram_indexes holds %lld", (long long)columns->i[n]);
        v->width = MAX(v->width, columns->i[n] + 1);
        OXP_TRY(VEC_PUSH(call->scratch, &v->ngrams,
                         (ngram){(size_t)columns->i[n], weights->count ? weights->f[n] : 1}));
    }
    return OXP_OK;
}

static oxp_status read_pool(vectorizer *v, op_call *call)
{
    const oxp_tensor *pool, *starts;
    OXP_TRY(TABLE_ATTRIBUTE(&pool, call, "pool_strings", "pool_int64s"));
    OXP_TRY(table_of_class(&starts, call, "ngram_counts", CLASS_INTEGER));
    OXP_TRY(key_table_new(&v->tokens, call, pool, op_input(call, 0)->type));
    size_t *tokens, next = 0;
    OXP_TRY(ARENA_NEW(&tokens, call->scratch, pool->count));
    for (size_t n = 0; n < pool->count; n++)
        tokens[n] = key_table_find(&v->tokens, pool, n);

    v->longest = MIN(v->longest, starts->count);
    for (size_t length = 1; length <= starts->count; length++) {
        size_t begin = (size_t)starts->i[length - 1];
        size_t end = length < starts->count ? (size_t)starts->i[length] : pool->count;
        if (begin > end || end > pool->count || (end - begin) % length)
            return op_invalid("ngram_counts does not cut the pool into whole %zu-grams", length);
        if ((end - begin) / length > v->ngrams.count - next)
            return op_invalid("the pool has more n-grams than ngram_indexes has entries");
        for (size_t at = begin; at < end; at += length)
            OXP_TRY(map_put(call->scratch, &v->by_tokens, token_bytes(tokens + at, length),
                            &v->ngrams.items[next++]));
    }
    return OXP_OK;
}

static void count_ngrams(const vectorizer *v, const size_t *row, size_t length, size_t stride,
                         size_t *gram)
{
    size_t shortest = stride > 1 ? MAX(v->shortest, 2) : v->shortest;
    for (size_t start = 0; start < length; start++) {
        for (size_t n = 0, at = start; n < v->longest && at < length && row[at] != NOT_FOUND;
             at += stride) {
            gram[n++] = row[at];
            ngram *found = n >= shortest ? map_get(&v->by_tokens, token_bytes(gram, n)) : NULL;
            if (found)
                found->count++;
        }
    }
}

static oxp_status read_vectorizer(vectorizer *v, op_call *call)
{
    int64_t shortest = node_int(call->node, "min_gram_length", 1);
    int64_t longest = node_int(call->node, "max_gram_length", 1);
    int64_t skipped = node_int(call->node, "max_skip_count", 0);
    if (shortest < 1 || longest < shortest || skipped < 0)
        return op_invalid("the gram lengths must rise from 1, and max_skip_count from 0");
    *v = (vectorizer){
        .shortest = (size_t)shortest, .longest = (size_t)longest, .most_skipped = (size_t)skipped};
    OXP_TRY(read_columns(v, call));
    return read_pool(v, call);
}

static oxp_status tf_idf_vectorizer(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank < 1 || x->rank > 2)
        return op_invalid("the input has shape %s, but must be [C] or [N,C]", SHAPE_OF(x));
    str mode = node_string(call->node, "mode", "");
    bool weighted = !str_is(mode, "TF"), counted = !str_is(mode, "IDF");
    if (weighted && counted && !str_is(mode, "TFIDF"))
        return op_invalid("mode must be TF, IDF or TFIDF");
    vectorizer v;
    OXP_TRY(read_vectorizer(&v, call));

    oxp_tensor *y;
    int64_t dims[2] = {x->dims[0], v.width};
    OXP_TRY(op_zeroed_output(&y, call, 0, DT_FLOAT32, x->rank, dims + 2 - x->rank));
    size_t length = x->count ? (size_t)x->dims[x->rank - 1] : 0, *row, *gram;
    OXP_TRY(ARENA_NEW(&row, call->scratch, length));
    OXP_TRY(ARENA_NEW(&gram, call->scratch, v.longest));
    for (size_t r = 0; r * length < x->count; r++) {
        for (size_t n = 0; n < length; n++)
            row[n] = key_table_find(&v.tokens, x, r * length + n);
        for (size_t skipped = 0; skipped <= MIN(v.most_skipped, length); skipped++) {
            OXP_TRY(op_tick(call));
            count_ngrams(&v, row, length, skipped + 1, gram);
        }
        for (size_t n = 0; n < v.ngrams.count; n++) {
            ngram *g = &v.ngrams.items[n];
            if (g->count > 0)
                y->f[r * (size_t)v.width + g->column] +=
                    (counted ? g->count : 1) * (weighted ? g->weight : 1);
            g->count = 0;
        }
    }
    return OXP_OK;
}

const op_def ngrams_ops[] = {
    {"TfIdfVectorizer", tf_idf_vectorizer, ROUNDING_RESULT, OP_STRINGS},
    {0},
};
