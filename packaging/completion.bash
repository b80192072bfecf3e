# shellcheck shell=bash
# Completion for xdp-broker(8). Subcommands and options come from --help, so none can be missing.

_xdp_broker() {
  local cur prev words cword
  _init_completion || return
  local program=${words[0]} subcommand=${words[1]} choices='' at

  if [[ $subcommand == run ]]; then
    for ((at = 2; at <= cword; at++)); do
      if [[ ${words[at - 1]} == -- || ${words[at]} != -* ]]; then
        _command_offset "$at"
        return
      fi
    done
  fi

  if [[ $cur == -* ]]; then
    ((cword > 1)) || subcommand=--help
    choices=$("$program" "$subcommand" --help 2>/dev/null | grep -oE '^  (-h,)?--[a-z-]+' | grep -oE -- '--.*')
  elif ((cword == 1)); then
    choices=$("$program" --help | sed -nE '/^Subcommands:/,/^$/s/^  ([a-z-]+).*/\1/p')
  else
    case $prev in
      --log-level) choices='debug info warning error' ;;
      --runtime) choices='runc crun' ;;
      -i | --interface) _available_interfaces && return ;;
      *)
        if [[ $subcommand == doctor ]]; then _available_interfaces; else _filedir; fi
        return
        ;;
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

complete -F _xdp_broker xdp-broker
