/* A script's own device variable, such as CUDA_VISIBLE_DEVICES=2,3, chooses among a slot's GPUs. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/limits.h"
#include "base/text.h"
#include "gpu/gpu.h"

const char *gpu_choice_find(const struct strvec *changes)
{
    for (size_t i = changes ? changes->count : 0; i-- > 0;) {
        AUTO_FREE char *name = env_name_of(changes->items[i]);
        if (text_matches(name, GPU_CHOICE_VARIABLES) && strchr(changes->items[i], '='))
            return changes->items[i];
    }
    return NULL;
}

/* As in CUDA, any start of a UUID will do. */
static int find_by_name(const struct gpu_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct gpu *gpu = &list->items[i];
        if (text_equal(gpu->id, name) || (text_matches(name, "GPU-?*|MIG-?*") &&
                                          text_after(gpu->uuid ? gpu->uuid : gpu->id, name)))
            return (int)i;
    }
    return -1;
}

/* A device that was granted twice counts once. */
static int find_by_position(const struct gpu_list *list, const char *name)
{
    int position = -1;
    text_to_int(name, 0, MAX_GPUS, &position);
    for (size_t i = 0; i < list->count && position >= 0; i++)
        if (find_by_name(list, list->items[i].id) == (int)i && position-- == 0)
            return (int)i;
    return -1;
}

/* Numbers are the GPUs' own ids if all of them can be, since a script may have taken them from the
 * variable as it was. Otherwise they count within the slot. */
bool gpu_list_apply_choice(struct gpu_list *list, const char *choice)
{
    AUTO_STRVEC struct strvec names = {0};
    bool are_ids = true;
    bool has_all = true;
    strvec_split(&names, strchr(choice, '=') + 1, ", ");
    size_t count = 0;
    for (; count < names.count && !gpu_id_means_none(names.items[count]); count++)
        are_ids &= find_by_name(list, names.items[count]) >= 0;
    AUTO_FREE struct gpu *chosen = xcalloc(count, sizeof *chosen); /* shallow copies */
    for (size_t i = 0; i < count && has_all; i++) {
        const bool is_number = text_matches(names.items[i], "[0-9]*");
        const int index = is_number && !are_ids ? find_by_position(list, names.items[i])
                                                : find_by_name(list, names.items[i]);
        has_all = index >= 0;
        if (has_all)
            chosen[i] = list->items[index];
    }
    AUTO(gpu_list_release) struct gpu_list all = *list;
    gpu_list_copy(list, &(struct gpu_list){chosen, has_all ? count : 0});
    return has_all;
}
