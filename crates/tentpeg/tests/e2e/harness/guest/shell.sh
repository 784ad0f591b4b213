# shellcheck shell=sh
# Under systemd, takes the test's commands on the second serial line, as init.sh does without it.
for module in /*.ko; do [ ! -e "$module" ] || insmod "$module"; done

exec </dev/ttyS1 >/dev/ttyS1 2>&1
stty raw -echo
echo "@exit 0"
while read -r command; do
    sh -c "$command" </dev/null
    printf '\n@exit %s\n' "$?"
done
