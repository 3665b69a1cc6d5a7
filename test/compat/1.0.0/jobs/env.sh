# shellcheck shell=bash disable=SC2016
export LOADED=loaded
