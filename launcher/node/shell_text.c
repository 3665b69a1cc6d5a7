/* Splits shell text into simple commands. */
#include "node/shell_text.h"

#include <string.h>

#include "base/alloc.h"
#include "base/strbuf.h"
#include "base/text.h"

#define COMMAND_ENDS "\n;&|()`"

static const char *read_word(const char *text, struct strbuf *word)
{
    for (char quote = '\0'; *text && (quote || !strchr(" \t<>" COMMAND_ENDS, *text)); text++) {
        if (*text == '\\' && quote != '\'' && text[1]) {
            if (*++text != '\n')
                strbuf_addc(word, *text);
        } else if (*text == quote) {
            quote = '\0';
        } else if (!quote && strchr("'\"", *text)) {
            quote = *text;
        } else {
            strbuf_addc(word, *text);
        }
    }
    return text;
}

static const char *skip_here_document(const char *text, const char *end_mark)
{
    while (*(text += strcspn(text, "\n"))) {
        text++;
        AUTO_FREE char *line = xstrndup(text, strcspn(text, "\n"));
        if (text_equal(text_trim(line), end_mark))
            return text + strcspn(text, "\n");
    }
    return text;
}

static const char *skip_redirection(const char *text)
{
    const bool is_document = text_after(text, "<<") && !text_after(text, "<<<");
    text += strspn(text, "<>&-");
    AUTO_STRBUF struct strbuf target = {0};
    text = read_word(text + strspn(text, " \t"), &target);
    return is_document && target.length > 0 ? skip_here_document(text, target.data) : text;
}

const char *shell_text_next_command(const char *text, int *depth, struct strvec *words)
{
    if (!*text)
        return NULL;
    while (*(text += strspn(text, " \t")) && !strchr(COMMAND_ENDS, *text)) {
        const char *after_number = text + strspn(text, "0123456789");
        AUTO_STRBUF struct strbuf word = {0};
        if (*text == '#')
            text += strcspn(text, "\n");
        else if (*after_number == '<' || *after_number == '>')
            text = skip_redirection(after_number);
        else
            text = read_word(text, &word);
        if (word.length > 0)
            strvec_push(words, word.data);
    }
    if (*text == '(')
        ++*depth;
    else if (*text == ')' && *depth > 0)
        --*depth;
    else if (*text == ')')
        strvec_release(words);
    return *text ? text + 1 : text;
}
