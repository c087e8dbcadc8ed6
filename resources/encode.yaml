# Every released eCLIP experiment in K562 and HepG2, as the portal lists them at each run.
genome: https://ftp.ebi.ac.uk/pub/databases/gencode/Gencode_human/release_45/GRCh38.primary_assembly.genome.fa.gz
annotation: https://ftp.ebi.ac.uk/pub/databases/gencode/Gencode_human/release_45/gencode.v45.annotation.gtf.gz
datasets: encode
folds: paper
