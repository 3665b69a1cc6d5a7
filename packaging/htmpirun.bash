# Bash completion for htmpirun. The options and their values come from its own --help.

_htmpirun() {
    local word=${COMP_WORDS[COMP_CWORD]} name rest i wanted=()
    local -A values=() # by option: how --help writes its values
    while read -r name rest; do
        [[ $name != -?* ]] || values[$name]=$rest
    done < <("$1" --help 2>/dev/null | sed 's/  /\n/g')

    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        name=${COMP_WORDS[i]}
        if [[ $name == [=:] ]]; then # bash splits words at these
            [[ ${COMP_WORDS[i - 1]} == -* ]] || wanted=(rest "${wanted[@]}")
        elif ((${#wanted[@]})); then
            wanted=("${wanted[@]:1}")
        elif [[ $name == -?* && $name != -- ]]; then
            read -ra wanted <<<"${values[$name]:-}"
        else
            return 0 # the program's own arguments
        fi
    done

    if [[ ${wanted[0]:-} == [a-z]*\|* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${wanted[0]//|/ }" -- "$word")
    elif ((${#wanted[@]} == 0)) && [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${!values[*]}" -- "$word")
    elif ((${#wanted[@]} == 0)) && [[ -n $word && $word != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -f -- "$word")
    fi
}

complete -o default -o filenames -F _htmpirun htmpirun
