#!/bin/busybox sh
# The guest's first process. It reads names of folders from the console, and runs each one's script.
export PATH=/bin
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}
share root /new ro,cache=loose
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t devtmpfs dev /new/dev
for folder in /new/opt /new/tmp /new/var /new/dev/shm; do
    mkdir -p $folder
    mount -t tmpfs tmp $folder
done
share work "/new$SHARED" cache=mmap
cp -a /bin /new/var/bin

exec switch_root /new /var/bin/sh -c '
export PATH=/opt/truestack/bin:/bin:/var/bin HOME=/var
echo ready
while read -r job; do
    (cd "$job" && sh -e script >output 2>&1 </dev/null; echo $? >ending; mv ending status)
done'
