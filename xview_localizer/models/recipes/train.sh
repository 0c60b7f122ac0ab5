#!/usr/bin/env bash
# Trains the compact models from nothing, into the folder given. Run it again to resume.
set -euo pipefail
recipes=$(realpath "$(dirname "$0")")
mkdir -p "$1" && cd "$1"

drive() { # rig, seed, speed, duration
  [[ -f drives/$1-$2/scenario.json ]] ||
    xview simulate --camera "$1" --seed "$2" --speed "$3" --duration "$4" --beams 16 --out "drives/$1-$2"
}
for seed in {1000..1099}; do drive pinhole "$seed" 30 16; done
for seed in {2000..2049}; do drive panorama "$seed" 40 10; done

xview train drives/pinhole-10[0-7]* --method loc2 --out loc2
xview train drives/panorama-* --method loc2 --recipe loc2_panorama --model loc2/model --out loc2_panorama
xview train drives/pinhole-* drives/panorama-20[0-2]* --method rho --out rho
xview train drives/pinhole-10[0-5]* --method pidloc --out pidloc_first
xview train pidloc_first/samples --method pidloc --recipe pidloc --steps 3000 --model pidloc_first/model --out pidloc_features
estimators=(pidloc_first/samples --method pidloc --model pidloc_features/model)
xview train "${estimators[@]}" --recipe pidloc_estimators --out pidloc

# For the ablation: the same run with fewer branches.
for branches in P PI PID; do
  { cat "$recipes/pidloc_estimators.yaml" && echo "branches: $branches"; } >"pidloc_$branches.yaml"
  xview train "${estimators[@]}" --recipe "pidloc_$branches.yaml" --out "pidloc_$branches"
done
